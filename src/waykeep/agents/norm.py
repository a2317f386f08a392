"""Layer norm for weights that every step of a walk uses."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep.agents.linear import once, working_dtype
from waykeep.agents.postponing import Postponed, Use, joined
from waykeep.agents.remaking import remade
from waykeep.shapes import shapes_are_fixed

_FOR_TOKENS, _FOR_WEIGHTS = [True, False, False], [False, True, True]


class Norm(nn.LayerNorm):
    def forward(self, tokens: Tensor) -> Tensor:
        if shapes_are_fixed():
            return once(self, partial(_Prepared, self))(tokens)
        # Autograd keeps a norm's input anyway, so the next layer need not keep its output.
        return remade(partial(F.layer_norm, tokens, self.normalized_shape, self.weight, self.bias, self.eps))


class _Prepared:
    """It takes one kernel each way. CUDA's autocast would cast around it, and autograd would add at every step."""

    @torch.enable_grad()
    def __init__(self, norm: Norm) -> None:
        self._weights = [part.detach().to(working_dtype(part)) for part in (norm.weight, norm.bias)]
        self._gradient = Postponed(partial(_settle, self._weights), norm.weight, norm.bias)
        self._epsilon = norm.eps

    def __call__(self, tokens: Tensor) -> Tensor:
        weight, bias = self._weights
        rows = tokens.to(weight.dtype).reshape(-1, len(weight))
        with torch.autocast(tokens.device.type, enabled=False):
            normed, *moments = torch.native_layer_norm(rows.detach(), weight.shape, weight, bias, self._epsilon)
        seen = rows.detach(), *moments
        backward = partial(_derivatives, _FOR_TOKENS, self._weights)
        return self._gradient.times(rows, lambda _: normed, lambda g: backward(g, *seen)[0], None, *seen).view_as(
            tokens
        )


def _settle(weights: list[Tensor], uses: list[Use]) -> tuple[Tensor, ...]:
    return _derivatives(_FOR_WEIGHTS, weights, *joined(uses))[1:]


def _derivatives(
    wanted: list[bool], weights: list[Tensor], gradient: Tensor, rows: Tensor, *moments: Tensor
) -> tuple[Tensor, ...]:
    return torch.ops.aten.native_layer_norm_backward(gradient, rows, rows.shape[1:], *moments, *weights, wanted)
