"""Large tensors that a CPU makes again in the backward pass, to save memory. A GPU cannot spare the kernels."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

_Make = Callable[[], Tensor]
_makers: WeakKeyDictionary[torch.UntypedStorage, tuple[_Make, int]] = WeakKeyDictionary()  # with the version it makes


def remade(make: _Make) -> Tensor:
    """Return `make()`, which must be a new tensor with the same values each time."""
    tensor = make()
    if tensor.is_cpu and not tensor.is_inference():
        _makers[tensor.untyped_storage()] = make, tensor._version
    return tensor


def remaking() -> AbstractContextManager[None]:
    """In this block, autograd keeps the way to make a `remade` tensor in place of the tensor."""
    return torch.autograd.graph.saved_tensors_hooks(_way_to_make, lambda make: make())


def _way_to_make(saved: Tensor) -> _Make:
    make, version = _makers.get(saved.untyped_storage(), (None, None))
    if make and version == saved._version:
        view = saved.shape, saved.stride(), saved.storage_offset()
        return lambda: make().as_strided(*view)
    return partial(_unchanged, saved.detach(), saved._version)  # a node that held its own output would never be freed


def _unchanged(kept: Tensor, version: int) -> Tensor:
    """Autograd skips this check of its own under hooks."""
    if kept._version != version:
        raise RuntimeError(f"a {list(kept.shape)} tensor that the backward pass needs was changed in place")
    return kept
