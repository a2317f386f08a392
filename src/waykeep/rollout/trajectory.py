"""What a rollout returns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor


@dataclass(frozen=True)
class Trajectory:
    nodes: Tensor  # [episodes, steps + 1], the start first; a finished episode stays where it is
    views: Tensor  # [episodes, steps + 1], the view faced at each node
    actions: Tensor  # [episodes, steps]
    live: Tensor  # [episodes, steps], the steps that were taken, STOP included
    logits: Tensor  # [episodes, steps, candidates], −∞ after STOP; all 0 where not live
    states: Tensor  # [episodes, steps + 1, width], for the critic; the last is the look-ahead after a time-out

    @property
    def log_probs(self) -> Tensor:
        """Return log p of each action taken, as [episodes, steps]."""
        return self.logits.log_softmax(2).gather(2, self.actions[..., None]).squeeze(2)

    @property
    def moved(self) -> Tensor:
        return self.nodes[:, 1:] != self.nodes[:, :-1]

    def trimmed(self) -> "Trajectory":
        """Drop any last steps that no episode took."""
        spare = int((~self.live.any(0)).sum())
        return Trajectory(*(getattr(self, field.name)[:, :-spare] for field in fields(self))) if spare else self

    def split(self, sizes: Sequence[int]) -> list["Trajectory"]:
        """Undo the joining of several batches."""
        parts = (getattr(self, field.name).split(list(sizes)) for field in fields(self))
        return [Trajectory(*part) for part in zip(*parts, strict=True)]


def action_perplexity(trajectory: Trajectory) -> Tensor:
    """Return exp of the mean surprise of each episode's own steps: how unsure the agent was (CVLN Eq. 4)."""
    surprises = torch.where(trajectory.live, -trajectory.log_probs, 0.0)
    return torch.exp(surprises.sum(1) / trajectory.live.sum(1))
