"""The optimisers and their schedules."""

from typing import Any

import torch

from waykeep.agents.agent import Follower
from waykeep.fitting import moments, restore_moments
from waykeep.training.config import TrainConfig

_WARM_UP = {"linear": 0.05, "text": 0.2}  # shares of the run


def rate_factor(schedule: str, progress: float) -> float:
    """Return the share of the full rate: all of it, or a linear rise and then a linear fall to 0."""
    if schedule == "constant":
        return 1.0
    return min(progress / _WARM_UP[schedule], (1 - progress) / (1 - _WARM_UP[schedule]))


class Optimizer:
    """One optimiser for the agent and, with `text_learning_rate`, another for its text encoder."""

    def __init__(self, agent: Follower, config: TrainConfig) -> None:
        text = list(agent.text_encoder().parameters()) if config.text_learning_rate else []
        apart = set(text)
        rest = [parameter for parameter in agent.parameters() if parameter not in apart]
        main: torch.optim.Optimizer
        if config.optimizer == "adamw":
            main = torch.optim.AdamW(rest, weight_decay=config.weight_decay, fused=True)
        else:
            main = torch.optim.RMSprop(rest)
        self._parts: list[tuple[torch.optim.Optimizer, float, str]] = [(main, config.learning_rate, config.schedule)]
        if text:
            groups = [
                {"params": [parameter for parameter in text if parameter.ndim > 1], "weight_decay": 0.01},
                {"params": [parameter for parameter in text if parameter.ndim == 1], "weight_decay": 0.0},
            ]
            self._parts.append((torch.optim.AdamW(groups, eps=1e-6, fused=True), config.text_learning_rate, "text"))

    def step(self, progress: float) -> None:
        """Apply the gradients. `progress` runs from 0 to 1 over the whole run."""
        for optimizer, rate, schedule in self._parts:
            for group in optimizer.param_groups:
                group["lr"] = rate * rate_factor(schedule, progress)
            optimizer.step()

    def reset(self) -> None:
        for optimizer, *_ in self._parts:
            optimizer.state.clear()

    def state_dict(self) -> list[dict[int, Any]]:
        return [moments(optimizer) for optimizer, *_ in self._parts]

    def load_state_dict(self, states: list[dict[Any, Any]]) -> None:
        for (optimizer, *_), state in zip(self._parts, states, strict=True):
            restore_moments(optimizer, state)
