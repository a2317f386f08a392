"""Nested state (dictionaries and lists of tensors and JSON values) in one safetensors file, with no pickle."""

import json
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from waykeep import team
from waykeep.errors import InputError
from waykeep.files import check_format, replacing

FORMAT = 1
_TENSOR = "$tensor"


def save_state(path: Path, state: dict[str, Any]) -> None:
    """Write the state. A tensor that appears several times is stored once. In a team, only the leader writes."""
    if not team.leads():
        return
    tensors: dict[str, Tensor] = {}
    names: dict[tuple[int, tuple[int, ...]], str] = {}

    def set_aside(tensor: Tensor) -> dict[str, str]:
        name = names.setdefault((tensor.data_ptr(), tuple(tensor.shape)), str(len(names)))
        if name not in tensors:
            tensors[name] = tensor.detach().cpu().contiguous()
        return {_TENSOR: name}

    outline = json.dumps(state, default=set_aside)
    with replacing(path) as scratch:
        try:
            _write(scratch, tensors, {"format": str(FORMAT), "state": outline})
        except SafetensorError as error:  # it wraps the system's errors, a full disk among them
            raise InputError(
                f"{path}: cannot be written ({error}). The last one is kept: mend that, and try again."
            ) from error


def _write(path: Path, tensors: dict[str, Tensor], header: dict[str, str]) -> None:
    """safetensors writes a file that only its owner can read, under a random name that a kill would leave behind."""
    folder = path.with_name(f"{path.name}.folder")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        save_file(tensors, written := folder / path.name, header)
        path.touch()
        with suppress(PermissionError):  # some file systems keep no modes
            shutil.copymode(path, written)
        written.replace(path)
    finally:
        shutil.rmtree(folder)


def load_state(path: Path) -> dict[str, Any]:
    """Read the state back, with its tensors on the CPU and its dictionary keys as strings."""
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata()
            check_format(path, int(header["format"]), FORMAT)
            tensor = cache(file.get_tensor)
            return json.loads(
                header["state"], object_hook=lambda item: tensor(item[_TENSOR]) if _TENSOR in item else item
            )
    except (SafetensorError, OSError, KeyError, TypeError) as error:
        raise InputError(f"{path}: not a whole waykeep checkpoint ({error}). Restore it from a copy.") from error
