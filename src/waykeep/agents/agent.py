"""What every agent is: instructions in, then one decision for each observation."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from waykeep.agents.linear import Linear
from waykeep.data.tokenizers import Tokenizer, token_batch
from waykeep.settings import Count, Options, Positive, Rate
from waykeep.world.simulator import Observation

Memory = Any  # tensors with one row per episode, in any nest of tuples and lists


class Decision(NamedTuple):
    logits: Tensor  # [rows, K + 1], −∞ after STOP
    state: Tensor  # [rows, width], what the critic reads
    memory: Memory = None


class KnownWalk(NamedTuple):
    """All steps of some walks at once: every episode's first, then the second of those still walking, and so on."""

    observation: Observation
    action: Tensor  # [rows]
    live: Tensor  # [episodes, steps]; `live.T.nonzero()` lists each row's step and episode


def select[T](memory: T, rows: Tensor) -> T:
    """Return these rows of every tensor in a memory."""
    if isinstance(memory, Tensor):
        return memory.index_select(0, rows)  # type: ignore[return-value]
    if isinstance(memory, tuple | list):
        parts = [select(part, rows) for part in memory]
        return getattr(memory, "_make", type(memory))(parts)
    return memory


class Agent(nn.Module):
    """A policy. It never sees a goal, a reference path, a distance or a domain.

    On a CPU, the rollout keeps only the rows of a memory whose episodes are still walking. On a GPU it keeps all: a
    finished episode's action is STOP at every step, and its decisions are ignored.
    """

    def begin(self, instructions: Sequence[str]) -> Memory:
        """Read the instructions. Whatever does not depend on the step is computed here."""
        raise NotImplementedError

    def decide(self, memory: Memory, observation: Observation) -> Decision:
        raise NotImplementedError

    def advance(self, memory: Memory, action: Tensor) -> Memory:
        """Take note of the move just made."""
        return memory

    def score_walk(self, memory: Memory, walk: KnownWalk) -> Decision | None:
        """Return the decisions for all rows of a known walk in one pass, or None to be asked step by step."""
        return None


class FollowerConfig(Options, kw_only=True, tag_field="kind"):
    width: Positive = 768
    critic_width: Positive = 512
    vocabulary: Count = 0  # 0: the tokenizer's size
    feature_dropout: Rate = 0.4


class Follower(Agent):
    """An agent that can be trained and saved: it has a config, a tokenizer and a critic."""

    config_type: type[FollowerConfig]  # its tag is the agent's kind

    def __init__(self, config: FollowerConfig, tokenizer: Tokenizer, features: int) -> None:
        super().__init__()
        self.config, self.tokenizer, self.features = config, tokenizer, features
        self.vocabulary = config.vocabulary or tokenizer.size
        self.critic = nn.Sequential(
            Linear(config.width, config.critic_width), nn.ReLU(), nn.Dropout(0.5), Linear(config.critic_width, 1)
        )

    def begin(self, instructions: Sequence[str]) -> Memory:
        return self.read(*self.tokenize(instructions))

    def read(self, ids: Tensor, mask: Tensor) -> Memory:
        """`begin`, from what `tokenize` returns."""
        raise NotImplementedError

    def tokenize(self, instructions: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Return token ids [episodes, longest] and a mask of the real ones."""
        return token_batch(self.tokenizer, instructions, next(self.parameters()).device)

    def value(self, state: Tensor) -> Tensor:
        return self.critic(state).squeeze(-1).float()

    def with_weights(self, weights: Mapping[str, Tensor]) -> Self:
        """Return a twin that has these weights, and shares all others with this agent."""
        shared = [self.tokenizer, *(value for name, value in self.named_parameters() if name not in weights)]
        twin = deepcopy(self, {id(part): part for part in shared})
        twin.load_state_dict(weights, strict=False)
        return twin

    def backbone(self) -> list[nn.Module]:
        """Return the parts that pre-training supplies. AdapterCL freezes and shares them."""
        return []

    def text_encoder(self) -> nn.Module:
        """Return the part that `train.text_learning_rate` applies to."""
        raise NotImplementedError

    def clip_groups(self) -> list[list[nn.Parameter]]:
        """Return the groups whose gradient norms are clipped separately. The critic is in none."""
        return [self.policy_parameters()]

    def policy_parameters(self) -> list[nn.Parameter]:
        return [p for name, p in self.named_parameters() if p.requires_grad and not name.startswith("critic.")]


class RecurrentFollower(Follower):
    """A follower whose step is a part that needs no memory, `perceive`, and a part that does, `react`."""

    def perceive(self, observation: Observation) -> tuple[Tensor, ...]:
        raise NotImplementedError

    def react(self, memory: Memory, *percept: Tensor) -> Decision:
        raise NotImplementedError

    def decide(self, memory: Memory, observation: Observation) -> Decision:
        return self.react(memory, *self.perceive(observation))

    def score_walk(self, memory: Memory, walk: KnownWalk) -> Decision:
        rows = walk.live.sum(0).tolist()
        decisions = []
        for step, percept in enumerate(zip(*(p.split(rows) for p in self.perceive(walk.observation)), strict=True)):
            if step and rows[step] < rows[step - 1]:
                memory = select(memory, walk.live[walk.live[:, step - 1], step].nonzero()[:, 0])
            decisions.append(self.react(memory, *percept))
            memory = decisions[-1].memory
        return Decision(torch.cat([d.logits for d in decisions]), torch.cat([d.state for d in decisions]))
