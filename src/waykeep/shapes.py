"""Whether a walk's shapes may follow its data.

A CPU is bound by arithmetic, so it drops padding and finished episodes. A GPU is bound by launching kernels and by
waiting for sizes to reach the host, so there they stay, and masks hide them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

FIXED_ON = {"cuda"}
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
