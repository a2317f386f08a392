"""A running mean of an agent's weights over its whole training."""

from typing import Any

import torch

from waykeep.agents.agent import Follower


class Average:
    """Update n moves the mean by k / (n + k − 1) of the way, so it weighs that update about as n^(k − 1)."""

    def __init__(self, agent: Follower, recency: float) -> None:
        learnt = {name: weight for name, weight in agent.named_parameters() if weight.requires_grad}
        self.agent, self.recency, self.count = agent.with_weights(learnt).eval(), recency, 0
        self._means: list[torch.Tensor] = [weight for name, weight in self.agent.named_parameters() if name in learnt]
        self._followed: list[torch.Tensor] = list(learnt.values())

    @torch.no_grad()
    def include(self) -> None:
        """Take in the agent's weights as they are now."""
        self.count += 1
        torch._foreach_lerp_(self._means, self._followed, self.recency / (self.count + self.recency - 1))

    @torch.no_grad()
    def settle(self) -> None:
        """Give the agent the mean's weights, and start a new mean."""
        torch._foreach_copy_(self._followed, self._means)
        self.count = 0

    def state_dict(self) -> dict[str, Any]:
        return {"count": self.count, "weights": self.agent.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.count = state["count"]
        self.agent.load_state_dict(state["weights"])
