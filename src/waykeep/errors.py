"""The error that users see."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Something the user can fix. The message names the file, the place, the cause and the way out."""


def some(names: Iterable[object], most: int = 5) -> str:
    """Return the first few names for a message, and how many more there are."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def refuse_leak(thing: object, seen: Iterable[str], unseen: Iterable[str]) -> None:
    """Refuse something that has learnt from scans that a run holds out or learns later."""
    if leaked := sorted(set(seen) & set(unseen)):
        raise InputError(f"{thing}: it was trained in {some(leaked)}, which this run must not have seen. Make another.")


@contextmanager
def missing_extra(package: str, needed_by: object) -> Iterator[None]:
    """Turn the failed import of an optional package into its install command."""
    try:
        yield
    except ImportError as error:
        raise InputError(f"{needed_by} needs {package}. Run `pip install {package}`.") from error
