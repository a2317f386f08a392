"""Dropout whose masks are cheap on a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep.agents.parts import modules_of
from waykeep.agents.remaking import remade, remaking

_LEVELS = 2**8
_FEW = 8192  # below this many values, torch's own is as quick


class Dropout(nn.Dropout):
    """Torch draws CPU masks one number at a time. Here one random byte, seeded from torch, decides each value.

    So a call drops a whole number of 256ths. The rate is rounded up or down at random, and is exact on average.
    """

    def forward(self, values: Tensor, are_saved: bool = False) -> Tensor:
        """`are_saved` says that autograd keeps the values anyway, so that the result can be made again from them."""
        if not self.training or not self.p:
            return values
        if values.device.type != "cpu" or values.numel() < _FEW:
            return F.dropout(values, self.p)
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(values.numel() // 8 + 2)
        dropped = min(int(self.p * _LEVELS + int(bits[-1]) / 2**64), _LEVELS - 1)
        kept = torch.from_numpy((bits.view(np.uint8)[: values.numel()] >= dropped).view(np.uint8)).view(values.shape)
        scale = _LEVELS / (_LEVELS - dropped)
        if values.requires_grad:
            masked = partial(_masked, values, kept, scale)
            return remade(masked) if are_saved else masked()
        mask = kept.to(values.dtype)
        return torch.addcmul(mask.new_zeros(()), mask, values, value=scale, out=mask)  # one pass over large features


def _masked(values: Tensor, kept: Tensor, scale: float) -> Tensor:
    dtype = values.dtype  # so that the mask's maker does not hold on to the values
    with remaking():
        return values * remade(lambda: kept.to(dtype).mul_(scale))


class FeatureDropout(Dropout):
    """The dropout on image features, which a batch's shared mask replaces."""


@contextmanager
def feature_dropout(network: nn.Module, enabled: bool) -> Iterator[None]:
    resting = [] if enabled else [m for m in modules_of(network) if isinstance(m, FeatureDropout) and m.training]
    for module in resting:
        module.training = False
    try:
        yield
    finally:
        for module in resting:
            module.training = True
