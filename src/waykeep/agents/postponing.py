"""One gradient for a tensor that every step of a walk multiplies by.

Autograd would write a whole gradient at each step and add them up, which costs more than the arithmetic.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

Use = list[Tensor]
Map = Callable[[Tensor], Tensor]
Settle = Callable[[list[Use]], tuple[Tensor, ...]]

_MOST_ROWS = 4096  # that wait to be settled; more would make a CPU's product no quicker, and hold their memory


class Postponed:
    """Products with detached copies of `tensors`, whose gradients `settle` makes from many uses at once."""

    def __init__(self, settle: Settle, *tensors: Tensor) -> None:
        self._tabs: dict[int, _Tab] = defaultdict(partial(_Tab, settle, tensors[0].dtype))  # for each backward pass
        self._link = _Settling.apply(self._tabs, *tensors)

    def times(self, factor: Tensor, forward: Map, backward: Map, *use: Tensor | None) -> Tensor:
        """Return `forward(factor)`. `backward` turns that result's gradient into the factor's.

        `settle` will get this use, with the result's gradient in place of None.
        """
        if not torch.is_grad_enabled():
            return forward(factor.detach())
        kept = [None if part is None else part.detach() for part in use] if self._link.requires_grad else []
        return _Using.apply(factor, self._link, self._tabs, forward, backward, kept)


class _Tab:
    """The uses that a backward pass has reached, and the gradients of those already settled."""

    def __init__(self, settle: Settle, dtype: torch.dtype) -> None:
        self._settle, self._dtype = settle, dtype
        self._uses: list[Use] = []
        self._rows = 0
        self._gradients: list[Tensor] = []

    def add(self, use: Use) -> None:
        self._uses.append(use)
        self._rows += len(use[0])
        if self._rows >= _MOST_ROWS * (1 if use[0].is_cpu else 4):
            self.settled()

    def settled(self) -> list[Tensor]:
        if self._uses:
            parts, self._uses, self._rows = self._settle(self._uses), [], 0
            self._gradients = [*map(Tensor.add_, self._gradients, parts)] or [part.to(self._dtype) for part in parts]
        return self._gradients


class _Settling(torch.autograd.Function):
    """Autograd reaches this only after every use that it links to."""

    @staticmethod
    def forward(ctx: Any, tabs: dict[int, _Tab], *tensors: Tensor) -> Tensor:
        ctx.tabs = tabs
        return tensors[0].new_empty(0)

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.tabs.pop(torch._C._current_graph_task_id()).settled()


class _Using(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, factor: Tensor, link: Tensor, tabs: dict[int, _Tab], forward: Map, backward: Map, use: list[Any]
    ) -> Tensor:
        ctx.tabs, ctx.to_factor = tabs, backward
        ctx.save_for_backward(*use)
        return forward(factor.detach()).detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if use := [gradient if part is None else part for part in ctx.saved_tensors]:
            ctx.tabs[torch._C._current_graph_task_id()].add(use)
        return ctx.to_factor(gradient) if ctx.needs_input_grad[0] else None, None, None, None, None, None
