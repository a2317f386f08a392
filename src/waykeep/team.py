"""The processes that share one job under torchrun. A process that is alone is a team of one."""

import atexit
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist

from waykeep import files
from waykeep.errors import InputError

_PATIENCE = timedelta(days=1)  # one process may finish its scans long before another
_alone = False


def size() -> int:
    return dist.get_world_size() if dist.is_initialized() and not _alone else 1


def rank() -> int:
    return dist.get_rank() if size() > 1 else 0


def leads() -> bool:
    """Return whether this is the one process that writes files."""
    return rank() == 0


@contextmanager
def alone() -> Iterator[None]:
    """Work as a team of one, for what every process must do whole or only one does."""
    global _alone
    before, _alone = _alone, True
    try:
        yield
    finally:
        _alone = before


def join(device: torch.device) -> torch.device:
    """Join torchrun's team, if there is one, and return this process's device."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "MASTER_ADDR" in os.environ:
        if device.type == "cuda":
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
            torch.cuda.set_device(device)
        if not dist.is_initialized():
            dist.init_process_group(timeout=_PATIENCE)  # Gloo for CPU tensors and NCCL for CUDA ones
            atexit.register(dist.destroy_process_group)
    return device


def check_batch(key: str, batch: int) -> None:
    if batch % size():
        raise InputError(
            f"{key} is {batch}, which {size()} processes cannot share equally. Make it a multiple of that."
        )


def share[T](items: Sequence[T]) -> Sequence[T]:
    """Return this process's part: every nth item."""
    return items[rank() :: size()]


def reunite[T](mine: Sequence[T]) -> list[T]:
    """Undo `share`: return every process's items in their first order."""
    if size() == 1:
        return list(mine)
    parts: list[Any] = [None] * size()
    dist.all_gather_object(parts, mine)
    return [parts[index % size()][index // size()] for index in range(sum(map(len, parts)))]


def agreed[T](value: T) -> T:
    """Return the leader's value. Everyone waits for everyone."""
    return reunite([value])[0]


def wait() -> None:
    agreed(None)


@contextmanager
def sole_writer(folder: Path, patient: bool = False) -> Iterator[None]:
    """Hold a folder's lock for the whole team, which enters and leaves together."""
    with files.sole_writer(folder, patient) if leads() else nullcontext():
        wait()
        yield
        wait()


def mean(value: Tensor) -> Tensor:
    if size() == 1:
        return value
    total = value.detach().clone()
    dist.all_reduce(total)
    return total / size()


def mean_gradient[T](parameters: Iterable[T], gradient: dict[Any, Tensor]) -> dict[Any, Tensor]:
    """Average a gradient in one all-reduce. An entry stays missing only if every process lacks it."""
    if size() == 1:
        return gradient
    weights: list[Any] = list(parameters)
    parts = [gradient[w].flatten() if w in gradient else w.new_zeros(w.numel()) for w in weights]
    present = weights[0].new_tensor([w in gradient for w in weights])
    *parts, present = mean(torch.cat([*parts, present])).split([*map(len, parts), len(weights)])
    return {w: part.view_as(w) for w, part, used in zip(weights, parts, present.tolist(), strict=True) if used}
