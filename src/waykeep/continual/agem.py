"""A-GEM: remove the part of the gradient that would raise the loss on a memory batch (Chaudhry et al. 2019)."""

import torch
from torch import Tensor

from waykeep.continual.randr import RandR, Reservoir
from waykeep.fitting import Gradient
from waykeep.settings import Options
from waykeep.training.objectives import Lessons


class AgemOptions(Options, kw_only=True):
    reservoir: Reservoir = "per-domain"


def _dot(first: Gradient, second: Gradient) -> Tensor:
    return sum(((first[key] * second[key]).sum() for key in first if key in second), torch.tensor(0.0))


def project(gradient: Gradient, reference: Gradient) -> Gradient:
    """Return the nearest gradient that does not oppose the reference."""
    overlap, length = _dot(gradient, reference), _dot(reference, reference)
    if overlap >= 0 or length == 0:
        return gradient
    return gradient | {key: gradient.get(key, 0.0) - overlap / length * part for key, part in reference.items()}


class Agem(RandR):
    options_type = AgemOptions

    def replay(self) -> Lessons:
        return {}  # the memory constrains the step and adds no loss

    def redirect(self, gradient: Gradient) -> Gradient:
        if not self.memory.kept:
            return gradient
        return project(gradient, self.learner.gradient(self.learner.lessons(self.memory_source())))
