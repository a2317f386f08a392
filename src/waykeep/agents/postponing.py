"""One gradient for a tensor that every step of a walk multiplies by.

Autograd would write a whole gradient at each step and add them up, which costs more than the arithmetic.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

Use = list[Tensor]
Map = Callable[[Tensor], Tensor]
Settle = Callable[[list[Use]], tuple[Tensor | None, ...]]


class Postponed:
    """Products with detached copies of `tensors`, whose gradients `settle` makes from all the uses at once."""

    def __init__(self, settle: Settle, *tensors: Tensor | None) -> None:
        self._uses: dict[int, list[Use]] = defaultdict(list)  # for each backward pass
        self._link = _Settling.apply(settle, self._uses, *tensors)

    def times(self, factor: Tensor, forward: Map, backward: Map, *use: Tensor | None) -> Tensor:
        """Return `forward(factor)`. `backward` turns that result's gradient into the factor's.

        `settle` will get this use, with the result's gradient in place of None.
        """
        if not torch.is_grad_enabled():
            return forward(factor.detach())
        kept = [None if part is None else part.detach() for part in use] if self._link.requires_grad else []
        return _Using.apply(factor, self._link, self._uses, forward, backward, kept)


class _Settling(torch.autograd.Function):
    """Autograd reaches this only after every use that it links to."""

    @staticmethod
    def forward(ctx: Any, settle: Settle, uses: dict[int, list[Use]], *tensors: Tensor | None) -> Tensor:
        ctx.settle, ctx.uses = settle, uses
        return torch.empty(0)

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *ctx.settle(ctx.uses.pop(torch._C._current_graph_task_id()))


class _Using(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, factor: Tensor, link: Tensor, uses: dict[int, list[Use]], forward: Map, backward: Map, use: list[Any]
    ) -> Tensor:
        ctx.uses, ctx.to_factor = uses, backward
        ctx.save_for_backward(*use)
        return forward(factor.detach()).detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if use := [gradient if part is None else part for part in ctx.saved_tensors]:
            ctx.uses[torch._C._current_graph_task_id()].append(use)
        return ctx.to_factor(gradient) if ctx.needs_input_grad[0] else None, None, None, None, None, None
