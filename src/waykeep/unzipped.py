"""Checkpoints from before torch 1.6. Torch 2.16 opens them only by letting them run code.

Such a file is five pickles: a magic number, a version, facts about the writer, the checkpoint, and the keys of its
storages. Each storage follows, as a count and little-endian values.
"""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor

_MAGIC = pickle.dumps(torch.serialization.MAGIC_NUMBER, protocol=2)
_DTYPES = {
    "BFloat16Storage": torch.bfloat16,
    "BoolStorage": torch.bool,
    "ByteStorage": torch.uint8,
    "CharStorage": torch.int8,
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "IntStorage": torch.int32,
    "LongStorage": torch.int64,
    "ShortStorage": torch.int16,
}


def is_unzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def load_unzipped(path: Path) -> object:
    """Return the checkpoint. Damage, and any object but a tensor or plain data, raise `pickle.UnpicklingError`."""
    with path.open("rb") as file:
        reader = _Reader(file, path.stat().st_size)
        try:
            *_, checkpoint, keys = [reader.load() for _ in range(5)]
            for key in keys:
                storage = reader.unfilled.pop(key)
                count = int.from_bytes(file.read(8), "little")
                if count != len(storage) or file.readinto(storage.view(torch.uint8).numpy().data) != storage.nbytes:
                    raise EOFError
        except Exception as error:  # a damaged pickle can raise anything
            raise pickle.UnpicklingError(str(error)) from error
    if reader.unfilled:
        raise pickle.UnpicklingError("a storage has no values")
    return checkpoint


class _Reader(pickle._Unpickler):
    """The C unpickler would take as much memory as a damaged index asks for."""

    def __init__(self, file: IO[bytes], room: int) -> None:
        super().__init__(file, encoding="utf-8")
        self.unfilled: dict[str, Tensor] = {}
        self._room = room

    def find_class(self, module: str, name: str) -> Any:
        """A pickle can set attributes on what it gets, so the functions are made afresh."""
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch" | "torch.cuda", _ if name in _DTYPES:
                return _DTYPES[name]
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda storage, start, shape, strides, *_: Tensor.as_strided(
                    storage, shape, strides, storage.storage_offset() + start
                )
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
        raise pickle.UnpicklingError(f"{module}.{name} is no tensor")

    def persistent_load(self, saved: Any) -> Tensor:
        _, dtype, key, _, count, view = saved
        if key not in self.unfilled:
            self._room -= count * dtype.itemsize
            if self._room < 0:
                raise EOFError
            self.unfilled[key] = torch.empty(count, dtype=dtype)
        return self.unfilled[key].narrow(0, *view[1:]) if view else self.unfilled[key]
