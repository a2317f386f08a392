"""Large tensors that are cheaper to make again in the backward pass than to keep until then."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

Make = Callable[[], Tensor]
Remade = Callable[[Make], Tensor]


@contextmanager
def remaking() -> Iterator[Remade]:
    """Yield `remade(make)`, which returns `make()`. In this block, autograd keeps `make` in place of that tensor.

    `make` must return a new tensor, with the same values each time.
    """
    made: dict[int, tuple[Tensor, Make]] = {}  # holding the tensor keeps any other from taking its address

    def remade(make: Make) -> Tensor:
        tensor = make()
        made[tensor.untyped_storage().data_ptr()] = tensor, make
        return tensor

    def pack(saved: Tensor) -> Make:
        if not (known := made.get(saved.untyped_storage().data_ptr())):
            kept = saved.detach()  # a node that held its own output would never be freed
            return lambda: kept
        make, view = known[1], (saved.shape, saved.stride(), saved.storage_offset())
        return lambda: make().as_strided(*view)

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda make: make()):
        yield remade
    made.clear()  # autograd keeps the hooks
