"""A run's log: a line of JSON for each update, and TensorBoard's events if asked for."""

from typing import Any

import msgspec

from waykeep import team
from waykeep.errors import missing_extra
from waykeep.experiments.folder import RunFolder
from waykeep.files import flatten

_LINES_AT_ONCE = 100


class Log:
    def __init__(self, folder: RunFolder, tensorboard: bool) -> None:
        self._folder, self._waiting, self._tensorboard = folder, list[dict[str, Any]](), tensorboard
        self._writer: Any = None
        self.rewind(0, 0)
        if tensorboard:
            with missing_extra("tensorboard", "train.tensorboard"):
                from torch.utils.tensorboard import SummaryWriter
            self._open_writer = SummaryWriter

    def rewind(self, size: int, updates: int) -> None:
        """Go back to a checkpoint. What a broken run logged after it will be dropped."""
        self._size, self._updates = size, updates

    def add(self, update: int, stage: int, losses: dict[str, float], scores: dict[str, dict[str, float]]) -> None:
        self._waiting.append(
            {"update": update, "stage": stage, "losses": losses} | ({"scores": scores} if scores else {})
        )
        if len(self._waiting) >= _LINES_AT_ONCE or scores:
            self.flush()

    def flush(self) -> int:
        """Write the waiting lines, and return the log's size in bytes."""
        lines, self._waiting = self._waiting, []
        if team.leads():
            with self._folder.log.open("ab") as log:
                log.truncate(min(self._size, log.tell()))
                log.write(msgspec.json.Encoder().encode_lines(lines))
            self._size = self._folder.log.stat().st_size
            if self._tensorboard:
                self._show(lines)
        return self._size

    def _show(self, lines: list[dict[str, Any]]) -> None:
        self._writer = self._writer or self._open_writer(
            self._folder.path / "tensorboard", purge_step=self._updates + 1
        )
        for line in lines:
            for name, value in flatten({"losses": line["losses"]} | line.get("scores", {})):
                self._writer.add_scalar(name.replace(".", "/", 1), value, line["update"])
        self._writer.flush()

    def close(self) -> None:
        if self._writer:
            self._writer.close()
