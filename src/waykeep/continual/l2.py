"""L2: pull the weights toward where the previous domain left them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from waykeep.continual.method import Method
from waykeep.data.episodes import Episode
from waykeep.settings import Options, Weight
from waykeep.training.learner import Losses
from waykeep.training.objectives import Lessons


class L2Options(Options, kw_only=True):
    weight: Weight = 0.1


class L2(Method):
    options_type: type[Options] = L2Options

    def penalty(self, name: str, squared_shift: Tensor) -> Tensor:
        return squared_shift.sum()

    def losses(self, current: Lessons) -> Losses:
        losses, now = super().losses(current), dict(self.agent.named_parameters())
        if anchor := self.weights.get("anchor"):
            penalties = [self.penalty(name, (now[name] - then).square()) for name, then in anchor.items()]
            losses["penalty"] = self.options.weight * torch.stack(penalties).sum()
        return losses

    def end_domain(self, episodes: Sequence[Episode]) -> None:
        self.weights["anchor"] = self.snapshot()
