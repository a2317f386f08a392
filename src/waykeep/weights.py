"""Reading foreign weight files safely, and moving their entries into a network."""

import hashlib
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from waykeep.errors import InputError, some
from waykeep.progress import note
from waykeep.unzipped import is_unzipped, load_unzipped

Entries = dict[str, Tensor]
Rules = list[tuple[str, str]]  # a pattern for the start of one of our names, and what the original calls that

_BUFFERS = ("position_ids", "token_type_ids")  # constants that some versions of transformers save


def read_weights(path: Path) -> Entries:
    """Return a file's tensors by name. A checkpoint's modules prefix their entries, and optimisers are left out."""
    try:
        loaded = load_unzipped(path) if is_unzipped(path) else torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path}: it is damaged, or holds Python objects besides tensors, which could run code and are never "
            "loaded. Download it again, or save only its state dicts with the program that wrote it."
        ) from error
    except (OSError, RuntimeError, EOFError, ValueError, LookupError, SafetensorError) as error:
        raise InputError(f"{path}: cannot be read as PyTorch weights ({str(error).partition('. ')[0]}).") from error
    entries: dict[str, Any] = {}
    for name, value in loaded.items() if isinstance(loaded, Mapping) else ():
        if isinstance(value, Mapping):
            module = value.get("state_dict", value)
            entries |= {f"{name}.{str(key).removeprefix('module.')}": tensor for key, tensor in module.items()}
        else:
            entries[str(name).removeprefix("module.")] = value
    tensors = {
        name: value for name, value in entries.items() if isinstance(value, Tensor) and not name.endswith(_BUFFERS)
    }
    if not tensors:
        raise InputError(f"{path}: it holds no weights. Check that it is the model's file.")
    return tensors


class Shapes:
    """The sizes that a file's entries give away."""

    def __init__(self, entries: Entries, source: object) -> None:
        self._entries, self._source = entries, source

    def has(self, part: str) -> bool:
        return any(part in name for name in self._entries)

    def of(self, ending: str, dimension: int) -> int:
        for name, tensor in self._entries.items():
            if name.endswith(ending) and tensor.ndim >= 2:
                return tensor.shape[dimension]
        raise InputError(f"{self._source}: its entries do not fit this network.\n  missing: a matrix named *{ending}")

    def count(self, pattern: str) -> int:
        """Return one more than the largest number that the pattern's group finds in a name."""
        return max((int(match[1]) + 1 for name in self._entries if (match := re.search(pattern, name))), default=0)

    def layers(self, stack: str) -> int:
        return self.count(rf"\.{re.escape(stack)}\.(\d+)\.")


def weights_digest(*networks: nn.Module) -> str:
    return tensors_digest(*(weight for network in networks for weight in network.state_dict().values()))


def tensors_digest(*tensors: Tensor) -> str:
    content = hashlib.sha256()
    for tensor in tensors:
        content.update(tensor.detach().cpu().contiguous().numpy().data)
    return content.hexdigest()


def their_name(ours: str, rules: Rules) -> str | None:
    for pattern, replacement in rules:
        if found := re.match(rf"{pattern}(?=\.|$)", ours):
            return found.expand(replacement) + ours[found.end() :]
    return None


def fill(
    network: nn.Module, entries: Entries, names: Mapping[str, str], source: object, spare: str, whole: bool = True
) -> None:
    """Load the entries that `names` maps our parameters to. Others must match the pattern `spare`.

    Every entry that is missing, extra or misshapen is listed in one error, and all that is left aside in a note.
    Unless `whole`, other files supply the rest of the network.
    """
    own = network.state_dict()
    left = sorted(set(entries) - set(names.values()))
    faults = {
        "missing": [theirs for theirs in names.values() if theirs not in entries],
        "extra": [name for name in left if not re.match(spare, name)],
        "misshapen": [
            f"{theirs} is {list(entries[theirs].shape)}, not {list(own[ours].shape)}"
            for ours, theirs in names.items()
            if theirs in entries and entries[theirs].shape != own[ours].shape
        ],
        "not finite": [theirs for theirs in names.values() if theirs in entries and not _is_finite(entries[theirs])],
    }
    if listed := [f"\n  {fault}: {name}" for fault, found in faults.items() for name in found]:
        raise InputError(f"{source}: its entries do not fit this network.{''.join(listed)}")
    network.load_state_dict({ours: entries[theirs] for ours, theirs in names.items()}, strict=False)
    for what, found in ("not read", left), ("start at random", [n for n in own if whole and n not in names]):
        if found:
            note(f"{source}: {len(found)} entries {what}: {some(_parts(found), 40)}")


def _is_finite(tensor: Tensor) -> bool:
    """Any NaN or infinity shows in the extremes, which are much quicker to find."""
    return not tensor.numel() or all(end.isfinite() for end in tensor.aminmax())


def _parts(names: list[str]) -> list[str]:
    """Return the layers that the entries belong to, each once."""
    return list(dict.fromkeys(re.sub(r"(\.\d+)\..*|\.\w+$", r"\1", name) for name in names))
