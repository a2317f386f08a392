"""AdapterCL: a frozen backbone and one adapter for each domain, chosen per episode by the lowest action perplexity."""

from collections.abc import Sequence
from typing import Any, Literal

from waykeep.agents.adapters import add_adapters, slots
from waykeep.agents.agent import Follower
from waykeep.continual.method import Method
from waykeep.data.episodes import Episode
from waykeep.settings import Options, Positive
from waykeep.training.learner import Learner

_START = "start"


class AdapterOptions(Options, kw_only=True):
    bottleneck: Positive = 64
    backbone: Literal["frozen", "first-domain"] = "frozen"  # the latter trains it on the first domain


class AdapterCL(Method):
    """A domain's adapter is the bottlenecks and every layer outside the backbone. All start from the same weights."""

    options_type = AdapterOptions

    def __init__(self, learner: Learner, options: AdapterOptions, memory_size: int) -> None:
        super().__init__(learner, options, memory_size)
        add_adapters(self.agent, options.bottleneck)
        if options.backbone == "frozen":
            self._freeze()

    def _freeze(self) -> None:
        for part in self.agent.backbone():
            part.requires_grad_(False)
        for slot in slots(self.agent):
            slot.requires_grad_(True)
        self.weights.setdefault(_START, self.snapshot())

    def begin_domain(self) -> None:
        self.agent.load_state_dict(self.weights.get(_START, {}), strict=False)

    def end_domain(self, episodes: Sequence[Episode]) -> None:
        if self.learner.config.average:  # each adapter is the mean over its own domain
            self.learner.average.settle()
        self._freeze()
        self.weights[f"domain {len(self.weights)}"] = self.snapshot()

    def deploy(self) -> list[Follower]:
        return [self.agent.with_weights(own) for name, own in self.weights.items() if name != _START] or [self.agent]

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self.weights:
            self._freeze()
