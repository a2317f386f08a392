"""What a continual-learning method may do. The defaults are Vanilla: learn each domain in turn, and keep nothing."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from waykeep.agents.agent import Follower
from waykeep.continual.memory import Memory
from waykeep.data.domains import Domain
from waykeep.data.episodes import Episode
from waykeep.fitting import Gradient
from waykeep.settings import Options
from waykeep.training.learner import Learner, Losses
from waykeep.training.objectives import Lessons


class Method:
    """A method answers by return value and never steps the optimiser, so it works with every agent and objective."""

    options_type: type[Options] = Options
    train_defaults: dict[str, Any] = {}  # keys of [train] that it sets, unless the user does

    def __init__(self, learner: Learner, options: Any, memory_size: int) -> None:
        self.learner, self.agent, self.options = learner, learner.agent, options
        self.memory = Memory(memory_size)
        self.weights: dict[str, dict[str, Tensor]] = {}  # named sets of tensors, saved with the memory

    def stages(self, domains: Sequence[Domain]) -> list[Sequence[Domain]]:
        """Return the domains that are learnt together at each stage."""
        return [[domain] for domain in domains]

    def begin_domain(self) -> None:
        """Prepare for a new stage."""

    def replay(self) -> Lessons:
        """Return lessons on the memory, once it holds something. They share the current domain's rollout."""
        return {}

    def losses(self, current: Lessons) -> Losses:
        """Return one update's named, weighted losses, given the current domain's lessons."""
        return self.learner.losses(current | (self.replay() if self.memory.kept else {}))

    def redirect(self, gradient: Gradient) -> Gradient:
        """Return the gradient to clip and apply."""
        return gradient

    def end_domain(self, episodes: Sequence[Episode]) -> None:
        """Take leave of a stage's training episodes. They are never offered again."""

    def deploy(self) -> list[Follower]:
        """Return the agents to evaluate. If there are several, each episode takes the surest one's walk."""
        return [self.learner.deployed]

    def snapshot(self) -> dict[str, Tensor]:
        """Return a copy of the policy's trainable weights."""
        policy = set(self.agent.policy_parameters())
        return {name: weight.detach().clone() for name, weight in self.agent.named_parameters() if weight in policy}

    def bytes(self) -> int:
        """Return the size of all that is carried from domain to domain, besides the agent."""
        return self.memory.bytes() + sum(tensor.nbytes for named in self.weights.values() for tensor in named.values())

    def state_dict(self) -> dict[str, Any]:
        return {"memory": self.memory.state_dict(), "weights": self.weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.memory.load_state_dict(state["memory"])
        device = self.learner.world.graph.device
        self.weights = {
            key: {name: t.to(device) for name, t in named.items()} for key, named in state["weights"].items()
        }
