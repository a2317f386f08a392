"""Linear layers whose large products are quick on a CPU. Small ones, and all on other devices, are torch's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep.agents.postponing import Postponed, Use
from waykeep.products import packed, product

_LARGE = 2**18  # weights in a layer; with fewer, the bookkeeping costs more than it saves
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
        self._dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weight.dtype
        self._learnt, self._bias = (weight, bias), None if bias is None else bias.detach().to(self._dtype)
        self._for_evaluation = not torch.is_grad_enabled()  # packing does not repay itself within one update

    def _cast(self) -> Tensor:
        return self._learnt[0].detach().to(self._dtype)

    @cached_property
    def _plain(self) -> Tensor:
        return self._cast()

    @cached_property
    def _packed(self) -> Tensor:
        return packed(self._cast())

    @cached_property
    def _gradient(self) -> Postponed:
        return Postponed(partial(_settle, self._bias is not None), *self._learnt)

    def __call__(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self._dtype)
        if torch.is_grad_enabled():
            return self._gradient.note(product(inputs, self._plain, self._bias), None, inputs)
        return product(inputs, self._packed if self._for_evaluation else self._plain, self._bias)


def _settle(biased: bool, uses: list[Use]) -> tuple[Tensor, Tensor | None]:
    gradient, inputs = uses[0] if len(uses) == 1 else (torch.cat(part) for part in zip(*uses, strict=True))
    return product(gradient.T, inputs.T), gradient.sum(0) if biased else None
