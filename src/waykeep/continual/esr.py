"""Episodic Self-Replay: retrace remembered walks and match the logits recorded on them (CVLN §4.2)."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from waykeep.continual.memory import Kept
from waykeep.continual.randr import RandR, RandROptions
from waykeep.data.episodes import Episode
from waykeep.data.sources import Shared
from waykeep.rollout.trajectory import Trajectory
from waykeep.settings import Weight
from waykeep.training.objectives import Lesson, Lessons
from waykeep.world.paths import padded

_OWN_PART = 3  # after the three objectives', so this batch is drawn independently, as in DER++


class EsrOptions(RandROptions, kw_only=True):
    replay_weight: Weight = 0.2  # λ1 of Eq. 7; 0 is the ablation without L_M
    logit_weight: Weight = 0.2  # λ2; 0 is the ablation without L_ESR


def logit_loss(entries: Sequence[Kept], trajectory: Trajectory) -> Tensor:
    """Return the squared error of raw logits, summed over steps and candidates and averaged over episodes (Eq. 6)."""
    logits = trajectory.logits[trajectory.live[..., None] & (trajectory.logits != -torch.inf)]
    recorded = logits.new_tensor([logit for entry in entries for logit in entry.logits])
    return (logits - recorded).square().sum() / len(entries)


class Esr(RandR):
    options_type = EsrOptions

    def replay(self) -> Lessons:
        if not self.options.logit_weight:
            return super().replay()
        batch = Shared(self.memory_source()).draw(self.learner.updates, _OWN_PART)
        by_id = {entry.episode.id: entry for entry in self.memory.kept}
        entries = [by_id[episode.id] for episode in batch.episodes]
        actions = torch.from_numpy(padded([entry.actions for entry in entries])[0])
        lesson = Lesson(batch, actions, partial(logit_loss, entries), self.options.logit_weight)
        return super().replay() | {"memory.logits": lesson}

    def end_domain(self, episodes: Sequence[Episode]) -> None:
        super().end_domain(episodes)
        admitted = [entry.episode for entry in self.memory.shelves[-1]]
        self.memory.shelves[-1] = [
            Kept(episode, tuple(walk.actions), tuple(walk.logits[walk.logits != -np.inf].tolist()))
            for episode, walk in zip(admitted, self.learner.walks(admitted), strict=True)
        ]
