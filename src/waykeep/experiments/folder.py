"""A run folder: its files, and the rule that only the same run may carry on in it."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Self

import msgspec

from waykeep.errors import InputError
from waykeep.evaluation.results import FORMAT, Identity, Provenance, Results
from waykeep.experiments.config import Config, as_config, as_table, read_table
from waykeep.files import flatten, read_versioned, refuse_changes, write_bytes, write_json

_MAY_CHANGE = ("device", "train.cuda_graphs", "train.checkpoint_seconds", "train.tensorboard", "features.batch")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config, self.provenance, self.results = path / "config.toml", path / "run.json", path / "results.json"
        self.checkpoint, self.agent = path / "checkpoint.safetensors", path / "agent.safetensors"
        self.speaker = path / "speaker.safetensors"
        self.domains, self.log = path / "domains.json", path / "log.jsonl"

    def claim(self, config: Config, identity: Identity, inputs: dict[str, str]) -> None:
        """Start a run here, or check that the one here has the same settings and inputs."""
        if self.provenance.exists():
            self.check_same(config, inputs)
            return
        if self.config.exists() and self.read_config() != config:
            raise InputError(f"{self.config}: it would be overwritten. Choose another folder with --out.")
        ours = self.results, self.checkpoint, self.agent, self.speaker, self.domains, self.log
        if taken := [
            path for path in (*ours, *(self.path / n for n in ("predictions", "scores", "walks"))) if path.exists()
        ]:
            raise InputError(f"{taken[0]}: it would be overwritten. Choose another folder with --out.")
        write_bytes(self.config, msgspec.toml.encode(as_table(config)))
        write_json(self.provenance, Provenance(FORMAT, identity, versions(), inputs), indent=2)

    def check_same(self, config: Config, inputs: dict[str, str] | None = None) -> None:
        recorded = self.read_provenance().inputs
        before, now = (
            {key: value for key, value in flatten(msgspec.to_builtins(each)) if key not in _MAY_CHANGE}
            for each in (self.read_config(), config)
        )
        refuse_changes(self.path, before, now)
        if inputs:
            refuse_changes(
                self.path, *({f"the SHA-256 of {k}": v[:12] for k, v in d.items()} for d in (recorded, inputs))
            )

    def walks(self, name: str) -> Path:
        return self.path / "walks" / f"{name}.json"

    def read_config(self) -> Config:
        return as_config(read_table(self.config), self.config)

    def finished(self) -> Self:
        """Return this folder, if it holds a finished run's agent."""
        self.read_provenance()
        if not self.results.exists():
            raise InputError(f"{self.path}: the run is not finished. Give its `waykeep run` command again.")
        if not self.config.exists():
            raise InputError(f"{self.path}: it holds an ensemble's scores, and no agent. Give the members' folders.")
        return self

    def read_provenance(self) -> Provenance:
        if not self.provenance.exists():
            raise InputError(f"{self.path}: not a run folder, as it has no run.json.")
        return read_versioned(self.provenance, Provenance, FORMAT)

    def read_results(self) -> Results:
        return read_versioned(self.results, Results, FORMAT)


def versions() -> dict[str, str]:
    return {name: version(name) for name in ("waykeep", "torch", "numpy")} | {"python": platform.python_version()}
