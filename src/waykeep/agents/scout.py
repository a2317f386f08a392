"""Scout: EnvDrop with a map of its own walk, which tells it what is new, what is a detour and how far it has come."""

from typing import Any

import torch
from torch import Tensor, nn

from waykeep.agents.agent import Decision, KnownWalk, Memory
from waykeep.agents.envdrop import EnvDrop, EnvDropConfig
from waykeep.agents.walk_map import CANDIDATE_MARKS, WALK_MARKS, WalkMap
from waykeep.data.tokenizers import Tokenizer
from waykeep.settings import Positive
from waykeep.world.simulator import Observation


class ScoutConfig(EnvDropConfig, kw_only=True, tag="scout"):
    map_width: Positive = 32


class Scout(EnvDrop):
    config_type = ScoutConfig

    def __init__(self, config: ScoutConfig, tokenizer: Tokenizer, features: int) -> None:
        super().__init__(config, tokenizer, features)
        self.progress = nn.Linear(WALK_MARKS, config.action_width)
        self.marks = nn.Linear(CANDIDATE_MARKS + 4, config.map_width)
        self.context = nn.Linear(WALK_MARKS, config.map_width, bias=False)
        self.mark_query = nn.Linear(config.width, config.map_width)

    def read(self, ids: Tensor, mask: Tensor) -> Any:
        return super().read(ids, mask), WalkMap.blank(len(ids), ids.device)

    def decide(self, memory: Memory, observation: Observation) -> Decision:
        reading, known = memory
        known, candidates, walk = known.look(observation)
        action, *seen = self.perceive(observation)
        logits, state, reading = self.react(reading, action + self.progress(walk), *seen)
        marks = self.marks(torch.cat([candidates, observation.candidate_angles], 2)) + self.context(walk)[:, None]
        by_map = (marks.relu() * self.mark_query(reading.attended)[:, None]).sum(2)
        return Decision(logits + by_map, state, (reading, known))

    def advance(self, memory: Memory, action: Tensor) -> Memory:
        reading, known = memory
        return reading, known.move(action)

    def score_walk(self, memory: Memory, walk: KnownWalk) -> None:  # type: ignore[override]
        """The map grows step by step."""
