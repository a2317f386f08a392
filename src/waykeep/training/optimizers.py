"""The optimisers and their schedules.

They use torch's functional form, since `torch.optim.Optimizer` imports the compiler, which takes a second and 60 MB.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from waykeep.agents.agent import Follower
from waykeep.training.config import TrainConfig

_State = dict[Tensor, dict[str, Tensor]]  # for each weight, under torch's names

_WARM_UP = {"linear": 0.05, "text": 0.2}  # shares of the run
_LONG_AGO = 1e6  # steps, after which Adam's bias correction is 1
_fused = partial(adamw, fused=True, amsgrad=False, maximize=False)


def rate_factor(schedule: str, progress: float) -> float:
    """Return the share of the full rate: all of it, or a linear rise and then a linear fall to 0."""
    if schedule == "constant":
        return 1.0
    return min(progress / _WARM_UP[schedule], (1 - progress) / (1 - _WARM_UP[schedule]))


def _adamw(decay: float, eps: float, weights: list[Tensor], grads: list[Tensor], state: _State, **now: Any) -> None:
    means, squares, steps = (_kept(state, name, weights) for name in ("exp_avg", "exp_avg_sq", "step"))
    _fused(weights, grads, means, squares, [], steps, beta1=0.9, beta2=0.999, weight_decay=decay, eps=eps, **now)


def _rmsprop(weights: list[Tensor], grads: list[Tensor], state: _State, **now: Any) -> None:
    """RMSprop has no fused kernel, but it is Adam with no momentum and no bias correction."""
    squares, steps = _kept(state, "square_avg", weights), [*weights[0].new_full((len(weights),), _LONG_AGO)]
    _fused(weights, grads, grads, squares, [], steps, beta1=0.0, beta2=0.99, weight_decay=0.0, eps=1e-8, **now)


def _kept(state: _State, name: str, weights: list[Tensor]) -> list[Tensor]:
    for weight in weights:
        if name not in state[weight]:
            state[weight][name] = weight.new_zeros(()) if name == "step" else torch.zeros_like(weight)
    return [state[weight][name] for weight in weights]


class _Group(NamedTuple):
    weights: list[Any]
    rule: Callable[..., None]
    rate: float
    schedule: str


class Optimizer:
    """One optimiser for the agent and, with `text_learning_rate`, another for its text encoder."""

    def __init__(self, agent: Follower, config: TrainConfig) -> None:
        text = list(agent.text_encoder().parameters()) if config.text_learning_rate else []
        apart = set(text)
        rest = [weight for weight in agent.parameters() if weight not in apart]
        main = partial(_adamw, config.weight_decay, 1e-8) if config.optimizer == "adamw" else _rmsprop
        matrices = [weight for weight in text if weight.ndim > 1]
        vectors = [weight for weight in text if weight.ndim == 1]
        self._groups = [
            _Group(rest, main, config.learning_rate, config.schedule),
            _Group(matrices, partial(_adamw, 0.01, 1e-6), config.text_learning_rate, "text"),
            _Group(vectors, partial(_adamw, 0.0, 1e-6), config.text_learning_rate, "text"),
        ]
        self._saved_order = [rest, matrices + vectors] if text else [rest]
        self._state: _State = defaultdict(dict)

    @torch.no_grad()
    def step(self, progress: float, spoilt: Tensor | None = None) -> None:
        """Apply the gradients, unless `spoilt` is 1, which a GPU need not report. `progress` runs from 0 to 1."""
        for weights, rule, rate, schedule in self._groups:
            if moving := [weight for weight in weights if weight.grad is not None]:
                grads = [weight.grad for weight in moving]
                rule(moving, grads, self._state, lr=rate * rate_factor(schedule, progress), found_inf=spoilt)

    def reset(self) -> None:
        self._state.clear()

    def state_dict(self) -> list[dict[int, Any]]:
        return [
            {number: self._state[weight] for number, weight in enumerate(weights) if weight in self._state}
            for weights in self._saved_order
        ]

    def load_state_dict(self, states: list[dict[Any, Any]]) -> None:
        self.reset()
        for weights, state in zip(self._saved_order, states, strict=True):
            for number, kept in state.items():
                weight = weights[int(number)]
                self._state[weight] = {name: value.to(weight.device, copy=True) for name, value in kept.items()}
