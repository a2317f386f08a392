"""Large tensors that are cheaper to make again in the backward pass than to keep until then."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

_Make = Callable[[], Tensor]
_makers: WeakKeyDictionary[torch.UntypedStorage, _Make] = WeakKeyDictionary()


def remade(make: _Make) -> Tensor:
    """Return `make()`, which must be a new tensor with the same values each time, and is not to be changed."""
    tensor = make()
    _makers[tensor.untyped_storage()] = make
    return tensor


def remaking() -> AbstractContextManager[None]:
    """In this block, autograd keeps the way to make a `remade` tensor in place of the tensor."""
    return torch.autograd.graph.saved_tensors_hooks(_way_to_make, lambda make: make())


def _way_to_make(saved: Tensor) -> _Make:
    if make := _makers.get(saved.untyped_storage()):
        view = saved.shape, saved.stride(), saved.storage_offset()
        return lambda: make().as_strided(*view)
    kept = saved.detach()  # a node that held its own output would never be freed
    return lambda: kept
