"""Linear layers for weights that every step of a walk uses. On a CPU, small float32 ones are torch's own."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep.agents.postponing import Postponed, Use
from waykeep.agents.remaking import remaking
from waykeep.products import packed, product, spare_rows
from waykeep.shapes import shapes_are_fixed

_LARGE = 2**18  # weights in a layer; with fewer, the bookkeeping costs more than it saves
_derived: ContextVar[dict[Hashable, Any]] = ContextVar("derived")


class Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


@contextmanager
def steady_weights() -> Iterator[None]:
    """Promise that no weight changes in this block. Each is then cast once, and gets one gradient for all its uses."""
    token = _derived.set(_derived.get({}))
    try:
        yield
    finally:
        _derived.reset(token)


def once[T](key: Hashable, make: Callable[[], T]) -> T:
    """Return what `make` derives from some weights. It is made once for as long as they are steady."""
    derived = _derived.get({})
    if key not in derived:
        derived[key] = make()
    return derived[key]


def is_large(weight: Tensor) -> bool:
    return weight.numel() >= _LARGE


def working_dtype(like: Tensor) -> torch.dtype:
    """Return the type that autocast would give this tensor's products."""
    device = like.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else like.dtype


def _is_plain(weight: Tensor) -> bool:
    """In bfloat16, even small products are oneDNN's, so their rows need rounding too."""
    return not (shapes_are_fixed() or (weight.is_cpu and (is_large(weight) or torch.is_autocast_enabled("cpu"))))


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if _is_plain(weight):
        return F.linear(inputs, weight, bias)
    return _stacked(inputs, [weight], [] if bias is None else [bias])


def side_by_side(layers: Sequence[nn.Linear], inputs: Tensor) -> Tensor:
    """Return the outputs of several biased layers of one size, joined, from one product."""
    weights: list[Tensor] = [layer.weight for layer in layers]
    biases: list[Tensor] = [layer.bias for layer in layers]
    if _is_plain(weights[0]):
        return F.linear(inputs, *once(tuple(layers), lambda: _joined(weights, biases)))
    return _stacked(inputs, weights, biases)


@torch.enable_grad()
def _joined(*groups: list[Tensor]) -> list[Tensor]:
    return [torch.cat(parts) for parts in groups]


def _stacked(inputs: Tensor, weights: list[Tensor], biases: list[Tensor]) -> Tensor:
    prepared = once(tuple(map(id, weights)), lambda: _Prepared(weights, biases))
    if inputs.ndim == 2:
        return prepared(inputs)
    return prepared(inputs.reshape(-1, inputs.shape[-1])).view(*inputs.shape[:-1], -1)


class _Prepared:
    def __init__(self, weights: list[Tensor], biases: list[Tensor]) -> None:
        self._weights, self._biases = weights, biases
        self._dtype = working_dtype(weights[0])
        self._bias = self._cast(biases) if biases else None
        self._is_reused = False

    def _cast(self, parts: list[Tensor]) -> Tensor:
        first = parts[0].detach()
        if len(parts) == 1:
            return first.to(self._dtype)
        return torch.cat([part.detach() for part in parts], out=first.new_empty(0, dtype=self._dtype))

    @cached_property
    def _plain(self) -> Tensor:
        return self._cast(self._weights)

    @cached_property
    def _packed(self) -> Tensor:
        return packed(self._cast(self._weights) if torch.is_inference_mode_enabled() else self._plain)

    @cached_property
    @torch.enable_grad()
    def _gradient(self) -> Postponed:
        return Postponed(partial(_settle, len(self._weights), bool(self._biases)), *self._weights, *self._biases)

    def __call__(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self._dtype)
        if torch.is_inference_mode_enabled():
            return product(inputs, self._packed, self._bias)
        weight = self._packed if self._is_reused else self._plain  # one use does not repay packing
        self._is_reused = True
        forward, backward = partial(product, weight=weight, bias=self._bias), partial(product, weight=self._plain.T)
        with remaking():
            return self._gradient.times(inputs, forward, backward, None, inputs)


def _settle(layers: int, biased: bool, uses: list[Use]) -> tuple[Tensor, ...]:
    if uses[0][0].is_cpu and (spare := spare_rows(sum(len(gradient) for gradient, _ in uses))):
        uses = [*uses, [part.new_zeros(spare, part.shape[1]) for part in uses[0]]]
    gradient, inputs = uses[0] if len(uses) == 1 else (torch.cat(part) for part in zip(*uses, strict=True))
    return *product(gradient.T, inputs.T).chunk(layers), *(gradient.sum(0).chunk(layers) if biased else ())
