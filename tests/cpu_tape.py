"""A CPU's stand-in for CUDA graphs: it notes torch's operators, and replays them on the same memory with no Python."""

from contextlib import contextmanager
from functools import partial

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_ON_THE_HOST = {"_local_scalar_dense", "nonzero", "equal", "masked_select", "repeat_interleave", "is_nonzero"}


class Operators(TorchDispatchMode):
    """Refuses those that would move a value between a GPU and its host."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__
        assert name not in _ON_THE_HOST, name
        assert name != "lift_fresh" or args[0].ndim == 0, "a tensor made from the host's data"
        if name in ("index", "index_put", "index_put_"):
            assert all(index is None or index.dtype != torch.bool for index in args[1]), "indexing by a mask"
        result = operator(*args, **(kwargs or {}))
        if not (operator.is_view or name == "_unsafe_view"):
            self.calls.append((operator, *tree_map_only(torch.Tensor, lambda t: t.data, (args, kwargs or {}, result))))
        return result


class CpuTape:
    def __init__(self, device):
        pass

    @contextmanager
    def recording(self, rehearse):
        with torch.random.fork_rng([]):
            rehearse()
            yield

    def record(self, work):
        with Operators() as noted:
            result = work()
        return partial(_replay, noted.calls), result


@torch.enable_grad()  # oneDNN's LSTM keeps what its backward pass needs only then
@torch.autocast("cpu", enabled=False)
def _replay(calls):
    for operator, args, kwargs, result in calls:
        again = operator(*args, **kwargs)
        if not operator._schema.is_mutable:
            for place, value in zip(tree_leaves(result), tree_leaves(again), strict=True):
                if place is not None:
                    place.copy_(value)
