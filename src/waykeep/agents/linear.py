"""Linear layers whose large products are quick on a CPU. Small ones, and all on other devices, are torch's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep.agents.postponing import Postponed, Use

_LARGE = 2**18  # weights in a layer; with fewer, the bookkeeping costs more than it saves
_FEW = 128  # rows
_prepared: ContextVar[dict[Tensor, "_Prepared"]] = ContextVar("prepared")


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


@contextmanager
def steady_weights() -> Iterator[None]:
    """Promise that no weight changes in this block. Each is then cast once, and gets one gradient for all its uses."""
    token = _prepared.set(_prepared.get({}))
    try:
        yield
    finally:
        _prepared.reset(token)


def is_large(weight: Tensor) -> bool:
    return weight.is_cpu and weight.numel() >= _LARGE


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if not is_large(weight):
        return F.linear(inputs, weight, bias)
    prepared = _prepared.get({})
    if weight not in prepared:
        prepared[weight] = _Prepared(weight, bias)
    return prepared[weight](inputs.reshape(-1, weight.shape[1])).view(*inputs.shape[:-1], len(weight))


class _Prepared:
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weight.dtype
        self._learnt = weight, bias
        self._weight, self._bias = weight.detach().to(dtype), None if bias is None else bias.detach().to(dtype)

    @cached_property
    def _gradient(self) -> Postponed:
        return Postponed(partial(_settle, self._bias is not None), *self._learnt)

    def __call__(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self._weight.dtype)
        outputs = _product(inputs, self._weight, self._bias)
        # A first use with gradients off must not make the link that later uses share.
        return self._gradient.note(outputs, None, inputs) if torch.is_grad_enabled() else outputs


def _settle(biased: bool, uses: list[Use]) -> tuple[Tensor, Tensor | None]:
    gradient, inputs = uses[0] if len(uses) == 1 else (torch.cat(part) for part in zip(*uses, strict=True))
    return _product(gradient.T, inputs.T), gradient.sum(0) if biased else None


def _product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `F.linear` for a weight and bias that need no gradient."""
    if weight.dtype == torch.float32 and prefers_onednn(len(inputs) <= _FEW and weight.is_contiguous()):
        return _OneDnnProduct.apply(inputs, weight, bias)
    return F.linear(inputs, weight, bias)


@cache
def prefers_onednn(few_rows: bool) -> bool:
    """Torch's float32 products come from MKL. On AMD's processors it leaves AVX-512 unused, and is slow on few rows."""
    processor = torch.cpu.get_capabilities()
    is_amd = "AMD" in processor.get("cpu_name", "")
    return torch.backends.mkldnn.is_available() and is_amd and (few_rows or processor.get("avx512_f", False))


class _OneDnnProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(weight)
        return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, *gradient: Tensor) -> tuple[Tensor, None, None]:
        return _product(gradient[0], ctx.saved_tensors[0].T), None, None
