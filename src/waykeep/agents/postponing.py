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
Settle = Callable[[list[Use]], tuple[Tensor | None, ...]]


class Postponed:
    """Compute with detached copies of `tensors` and `note` each result. `settle` turns the uses into gradients."""

    def __init__(self, settle: Settle, *tensors: Tensor | None) -> None:
        self._uses: dict[int, list[Use]] = defaultdict(list)  # for each backward pass
        self._link = _Settling.apply(settle, self._uses, *tensors)

    def note(self, result: Tensor, *use: Tensor | None) -> Tensor:
        """Return the result. `settle` will get this use, with the result's gradient in place of None."""
        if not (self._link.requires_grad and torch.is_grad_enabled()):
            return result
        return _Noting.apply(result, self._link, self._uses, [None if part is None else part.detach() for part in use])


class _Settling(torch.autograd.Function):
    """Autograd reaches this only after every use that it links to."""

    @staticmethod
    def forward(ctx: Any, settle: Settle, uses: dict[int, list[Use]], *tensors: Tensor | None) -> Tensor:
        ctx.settle, ctx.uses = settle, uses
        return torch.empty(0)

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *ctx.settle(ctx.uses.pop(torch._C._current_graph_task_id()))


class _Noting(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, result: Tensor, link: Tensor, uses: dict[int, list[Use]], use: list[Any]) -> Tensor:
        ctx.uses = uses
        ctx.save_for_backward(*use)
        return result.detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        use = [gradient if part is None else part for part in ctx.saved_tensors]
        ctx.uses[torch._C._current_graph_task_id()].append(use)
        return gradient, None, None, None
