"""Whether a walk's shapes may follow its data.

A CPU is bound by arithmetic, so it drops padding and finished episodes. A GPU is bound by launching kernels and by
waiting for sizes to reach the host, so there they stay, and masks hide them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

FIXED_ON = {"cuda"}
_FEW_ROWS = 16
_fixed = ContextVar("fixed", default=False)


@contextmanager
def shapes_for(device: torch.device) -> Iterator[None]:
    token = _fixed.set(device.type in FIXED_ON)
    try:
        yield
    finally:
        _fixed.reset(token)


def shapes_are_fixed() -> bool:
    return _fixed.get()


def rows_of(table: Tensor, rows: Tensor) -> Tensor:
    """Return `table[rows]`. `index_select` is a CPU's quickest way, but CUDA's takes up to 16 rows one by one."""
    return table[rows] if table.is_cuda and len(rows) <= _FEW_ROWS else table.index_select(0, rows)
