"""Notes and progress with time remaining, on standard error."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta

_SECONDS_BETWEEN_LINES = 30


def speaks() -> bool:
    return os.environ.get("RANK", "0") == "0"  # under torchrun, one process speaks for all


def note(message: str) -> None:
    if speaks():
        print(message, file=sys.stderr, flush=True)


class Meter:
    """Progress as a line now and then. A total of 0 is unknown."""

    def __init__(self, what: str, total: int) -> None:
        self.what, self.total, self.done = what, total, 0
        self._started = self._reported = time.monotonic()

    def advance(self, amount: int = 1) -> None:
        self.done += amount
        if (now := time.monotonic()) - self._reported >= (2 if sys.stderr.isatty() else _SECONDS_BETWEEN_LINES):
            self._reported = now
            remaining = timedelta(seconds=round((now - self._started) / self.done * max(0, self.total - self.done)))
            note(f"{self.what}: {self.done:,}" + (f" of {self.total:,}, {remaining} remaining" if self.total else ""))


def track[T](items: Sequence[T], what: str) -> Iterator[T]:
    """Yield the items under a bar on a terminal, and else under a meter."""
    if sys.stderr.isatty() and speaks():
        from rich import console, markup, progress

        yield from progress.track(items, markup.escape(what), console=console.Console(stderr=True), transient=True)
        return
    meter = Meter(what, len(items))
    for item in items:
        yield item
        meter.advance()
