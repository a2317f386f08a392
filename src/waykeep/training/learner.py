"""An agent in training, and the one update step."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Literal

import torch
from msgspec import structs
from torch import Tensor

from waykeep import team
from waykeep.agents.agent import Follower
from waykeep.agents.dropout import feature_dropout
from waykeep.agents.parts import weights_of
from waykeep.data.augmentations import EnvironmentalDropout
from waykeep.data.batches import Batch
from waykeep.data.episodes import Episode
from waykeep.data.sources import Alternating, Shared, Shuffled, Source
from waykeep.fitting import Gradient, finite, gradient_of, offer
from waykeep.rollout.choices import script
from waykeep.rollout.loop import rollout
from waykeep.rollout.recording import Recorder
from waykeep.rollout.trajectory import Trajectory
from waykeep.rollout.walks import Walk, walk_all
from waykeep.seeds import seed_for
from waykeep.training.averaging import Average
from waykeep.training.config import TrainConfig, varied
from waykeep.training.objectives import Lessons, lessons_from
from waykeep.training.optimizers import Optimizer
from waykeep.world.simulator import World

Losses = dict[str, Tensor]


class Learner:
    def __init__(self, agent: Follower, world: World, config: TrainConfig, seed: int, bfloat16: bool = False) -> None:
        self.agent, self.world, self.config, self.seed = agent, world, config, seed
        self.bfloat16 = bfloat16
        self.span = range(config.updates)  # the updates that the learning rate's schedule runs over
        self.updates = 0  # done so far, over all domains
        self.decisions = 0  # steps walked with gradients: the compute spent, whatever the machine
        self._actions = torch.Generator(world.graph.device)
        self._recorder = Recorder() if config.cuda_graphs else None

    @cached_property
    def optimizer(self) -> Optimizer:
        """Return the optimiser. It is made on first use, after a method has added any weights of its own."""
        return Optimizer(self.agent, self.config)

    @cached_property
    def average(self) -> Average:
        return Average(self.agent, self.config.recency)

    @property
    def deployed(self) -> Follower:
        """Return the agent to evaluate and save."""
        return self.average.agent if self.config.average else self.agent

    def precision(self) -> AbstractContextManager[object]:
        return torch.autocast(self.world.graph.device.type, torch.bfloat16, enabled=self.bfloat16)

    def reseed(self, purpose: str) -> None:
        """Seed dropout and sampled actions from the update's number, so that a resumed run draws the same."""
        on_cpu = self.world.graph.device.type == "cpu"  # seeding every device takes 3% of a small agent's update
        seed_dropout = torch.default_generator.manual_seed if on_cpu else torch.manual_seed
        seed_dropout(seed_for(self.seed, purpose, "dropout", self.updates) + team.rank())
        self._actions.manual_seed(seed_for(self.seed, purpose, "actions", self.updates))

    def source(self, episodes: Sequence[Episode], purpose: str, extra: Sequence[Episode] = ()) -> Source:
        """Return a stream of episodes in an order of its own, under the run's augmentations. `extra` ones alternate."""
        config, seed = self.config, seed_for(self.seed, purpose)
        source: Source = Shuffled(episodes, config.batch, seed)
        if extra:
            source = Alternating([source, Shuffled(extra, config.batch, seed_for(self.seed, "extra"))])
        source = varied(source, config, seed)
        if config.environmental_dropout:
            source = EnvironmentalDropout(source, config.environmental_dropout, self.world.width, seed)
        return source

    def lessons(self, source: Source, prefix: str = "", weight: float = 1.0, **weights: float) -> Lessons:
        """Return the run's objective on this update's batches from a source. `weights` replace its parts' own."""
        config = structs.replace(self.config, **weights)
        lessons = lessons_from(Shared(source), self.updates, self.agent, self.world.graph, config)
        return {prefix + name: replace(lesson, weight=lesson.weight * weight) for name, lesson in lessons.items()}

    def losses(self, lessons: Lessons) -> Losses:
        """Return each lesson's weighted loss. All share one rollout, or two if only some have a dropout mask."""
        walks: dict[str, Trajectory] = {}
        for masked in False, True:
            if alike := {name: x for name, x in lessons.items() if (x.batch.scale is not None) == masked}:
                with feature_dropout(self.agent, not masked):
                    walks |= self._walk(alike)
        with self.precision():
            return {name: lesson.weight * lesson.loss(walks[name]) for name, lesson in lessons.items()}

    def _walk(self, lessons: Lessons) -> dict[str, Trajectory]:
        config, parts = self.config, lessons.values()
        cues = torch.cat([script(self.world.graph, x.batch, x.choose, config.steps, config.teacher) for x in parts])
        batch = Batch.join([lesson.batch for lesson in parts])
        walk = partial(rollout, generator=self._actions, look_ahead=config.a2c > 0, recorder=self._recorder)
        with self.precision():
            walked = walk(self.agent, self.world, batch, cues, config.steps)
        self.decisions += sum(team.reunite([int(walked.live.sum())]))
        return dict(zip(lessons, walked.split([len(lesson.batch) for lesson in parts]), strict=True))

    def gradient(self, lessons: Lessons) -> Gradient:
        """Return the policy's gradient on some lessons."""
        return gradient_of(torch.stack(list(self.losses(lessons).values())).sum(), self.agent.policy_parameters())

    def update(self, losses: Callable[[], Losses], redirect: Callable[[Gradient], Gradient] = dict) -> dict[str, float]:
        """Take one step on the sum of the losses. `redirect` may replace the policy's gradient before it is clipped."""
        self.reseed("update")
        self.agent.train()
        named = losses()
        values = torch.stack(list(named.values()))
        gradient = gradient_of(values.sum(), [p for p in weights_of(self.agent) if p.requires_grad])
        policy = {p: gradient[p] for p in self.agent.policy_parameters() if p in gradient}
        values = offer(gradient | redirect(policy), self.agent.clip_groups(), self.config.clip, values)
        progress = (self.updates + 0.5 - self.span.start) / len(self.span)
        self.optimizer.step(progress, spoilt=(~values.isfinite()).any().float())
        self.agent.zero_grad()
        reported = finite(values)[: len(named)]
        if self.config.average:
            self.average.include()
        self.updates += 1
        return dict(zip(named, reported, strict=True))

    def state_dict(self) -> dict[str, Any]:
        weights, moments = self.agent.state_dict(), self.optimizer.state_dict()
        state = {"agent": weights, "optimizer": moments, "updates": self.updates, "decisions": self.decisions}
        return state | ({"average": self.average.state_dict()} if self.config.average else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.agent.load_state_dict(state["agent"])
        self.optimizer.load_state_dict(state["optimizer"])
        if self.config.average and "average" in state:
            self.average.load_state_dict(state["average"])
        self.updates, self.decisions = state["updates"], state["decisions"]

    def walks(self, episodes: Sequence[Episode], choose: Literal["greedy", "teacher"] = "greedy") -> list[Walk]:
        """Return the agent's walks, with dropout off."""
        with self.precision():
            return walk_all(self.agent, self.world, episodes, self.config.steps, choose, self.config.teacher)
