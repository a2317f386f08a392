"""Online EWC: L2 in which each weight counts by how much earlier domains' walks depended on it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from waykeep.continual.l2 import L2, L2Options
from waykeep.data.batches import Batch
from waykeep.data.episodes import Episode
from waykeep.seeds import stream
from waykeep.settings import Positive, Weight
from waykeep.training.objectives import Lesson, imitation_loss


class EwcOptions(L2Options, kw_only=True):
    weight: Weight = 1.0
    samples: Positive = 32  # episodes of each domain behind its Fisher information


class Ewc(L2):
    options_type = EwcOptions

    def penalty(self, name: str, squared_shift: Tensor) -> Tensor:
        return (self.weights["fisher"][name] * squared_shift).sum()

    def end_domain(self, episodes: Sequence[Episode]) -> None:
        """Add this domain's diagonal Fisher: the mean squared gradient of log p of walks that the agent samples."""
        super().end_domain(episodes)
        fisher = self.weights.setdefault("fisher", {name: torch.zeros_like(w) for name, w in self.snapshot().items()})
        names = {parameter: name for name, parameter in self.agent.named_parameters()}
        chosen = stream(self.learner.seed, "fisher", self.learner.updates).permutation(len(episodes))[
            : self.options.samples
        ]
        for module in self.agent.modules():
            module.training = isinstance(module, torch.nn.LSTM)  # no dropout, but an LSTM's backward needs this mode
        for index in chosen:
            lesson = Lesson(Batch.of([episodes[index]]), "sample", imitation_loss)
            for parameter, gradient in self.learner.gradient({"surprise": lesson}).items():
                fisher[names[parameter]] += gradient.square() / len(chosen)
