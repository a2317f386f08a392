"""Reading users' files with clear errors, writing ours without ever leaving half of one, and where they live."""

import errno
import gzip
import hashlib
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import msgspec
from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from waykeep.errors import InputError

PathLike = str | os.PathLike[str]


MOST_GIB = 2  # in a file that is read whole, after unzipping
_LONGEST_LINE = 16 * 2**20


def as_paths(given: PathLike | Sequence[PathLike]) -> list[Path]:
    return [Path(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]


def cache_entry(kind: str, *made_from: object) -> Path:
    """Return the place in the cache for something derived, keyed by the content and settings that make it."""
    key = hashlib.sha256(msgspec.json.encode(made_from, order="sorted")).hexdigest()[:16]
    return Path(os.environ.get("WAYKEEP_CACHE") or user_cache_path("waykeep")) / f"{kind}-{key}"


def digest(path: Path) -> str:
    with _explained(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_all(paths: Sequence[Path]) -> str:
    """Return one digest of many files' names and content. They are read again only when a size or time has changed."""
    stamps = [(str(path.resolve()), (seen := path.stat()).st_size, seen.st_ctime_ns) for path in paths]
    known = cache_entry("digests") / cache_entry("of", stamps).name
    if not known.exists():
        joint = hashlib.sha256(repr([(path.name, digest(path)) for path in paths]).encode())
        with sole_writer(known.parent, patient=True):
            write_bytes(known, joint.hexdigest().encode())
    return known.read_text()


def flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def refuse_changes(place: object, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse to carry on work that was begun with other settings or inputs, and show how they differ."""
    was, given = dict(flatten(before)), dict(flatten(now))
    if changed := [key for key in was | given if was.get(key) != given.get(key)]:
        listed = "".join(
            f"\n  {key} was {was.get(key)!r:.200} and is now {given.get(key)!r:.200}" for key in changed[:20]
        )
        raise InputError(f"{place} holds different work. Undo the change, or use another --out.{listed}")


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: the text is not UTF-8 ({error.reason}). Save it as UTF-8.") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: not a whole gzip file ({error}). Download it again.") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error


def _open_text(path: Path) -> TextIO:
    return gzip.open(path, "rt", encoding="utf-8-sig") if path.suffix == ".gz" else path.open(encoding="utf-8-sig")


def _check_size(path: Path) -> None:
    with _explained(path), _open_text(path) as file:
        size = 0 if path.suffix == ".gz" else path.stat().st_size
        while path.suffix == ".gz" and size <= MOST_GIB * 2**30 and (part := file.buffer.read(2**20)):
            size += len(part)
    if size > MOST_GIB * 2**30:
        raise InputError(f"{path}: it holds over {MOST_GIB} GiB of text. Divide it into several files.")


def read_text(path: Path) -> str:
    """Return a UTF-8 file's text, unzipped if its name ends in .gz."""
    _check_size(path)
    with _explained(path), _open_text(path) as file:
        return file.read()


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield each line that is not blank, after its place ("file, line n"), holding one at a time."""
    with _explained(path), _open_text(path) as file:
        file._CHUNK_SIZE = 2**20  # type: ignore[attr-defined]  # a feature file's lines would each take fifty reads
        for number, line in enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), 1):
            if len(line) >= _LONGEST_LINE:
                raise InputError(
                    f"{path}, line {number}: it is over {_LONGEST_LINE >> 20} MiB long, which no record is."
                )
            if not line.isspace():
                yield f"{path}, line {number}", line.rstrip("\n")


def parse_json[T](text: str | msgspec.Raw, shape: type[T], place: object) -> T:
    try:
        return msgspec.json.decode(text, type=shape, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: {error}.") from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{place}: not valid JSON ({error}). If it was downloaded, download it again.") from error


def read_json[T](path: Path, shape: type[T]) -> T:
    return parse_json(read_text(path), shape, path)


def read_records(path: Path) -> Iterator[tuple[str, str | msgspec.Raw]]:
    """Yield the place and unparsed JSON of each record of a JSON list, or of JSON Lines."""
    with _explained(path), _open_text(path) as file:
        opens_with_record = file.read(1000).lstrip().startswith("{")
    if opens_with_record:
        _check_size(path)
        yield from read_lines(path)
    else:
        for number, record in enumerate(read_json(path, list[msgspec.Raw]), 1):
            yield f"{path}, record {number}", record


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path that takes the place of `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial.{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(
            f"{path}: the disk is full. Nothing is lost: make room, and give the same command again."
        ) from error
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_json(path: Path, value: Any, indent: int = 0) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(value), indent=indent) + b"\n")


@contextmanager
def sole_writer(folder: Path, patient: bool = False) -> Iterator[None]:
    """Hold the folder's lock. If another process has it, wait for it if `patient`, or else refuse."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=-1 if patient else 0)
    except Timeout as error:
        raise InputError(f"{folder}: another process is writing here. Wait for it, or use another folder.") from error
    with held:
        yield


def check_format(path: Path, found: int, known: int) -> None:
    if found > known:
        raise InputError(f"{path}: written in format {found}, but this waykeep reads up to {known}. Upgrade waykeep.")


class _Versioned(msgspec.Struct):
    format: int


def read_versioned[T](path: Path, shape: type[T], known: int) -> T:
    """Read one of our own JSON files, unless a later release wrote it."""
    text = read_text(path)
    check_format(path, parse_json(text, _Versioned, path).format, known)
    return parse_json(text, shape, path)
