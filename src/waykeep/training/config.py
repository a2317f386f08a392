"""The [train] table."""

from typing import Annotated, Literal

import msgspec

from waykeep.data.augmentations import Edited, Mirrored, Mix
from waykeep.data.episodes import LONGEST_WALK
from waykeep.data.sources import Source
from waykeep.rollout.teachers import Teacher
from waykeep.settings import Count, Options, Positive, Rate, Weight
from waykeep.training.rewards import Reward


class TrainConfig(Options, kw_only=True):
    updates: Count = 1000  # per domain
    batch: Positive = 8  # episodes for each objective
    steps: Annotated[int, msgspec.Meta(gt=0, lt=LONGEST_WALK)] = 15  # the most actions in a walk, STOP included

    imitation: Weight = 1.0
    dagger: Weight = 0.0
    a2c: Weight = 0.0
    teacher: Teacher = "reference"
    reward: Reward = "distance"
    dialogue_paths: bool = False  # draw NDH references anew by HAMT's rule
    environmental_dropout: Rate = 0.0
    edits: list[str] = []  # the variants to train on besides the original
    mix: Mix = "episode"
    mirror: bool = False
    average: bool = False  # evaluate and save a running mean of the weights
    recency: Annotated[float, msgspec.Meta(ge=1, le=1e6)] = 4.0  # 1 is the plain mean; more favours late updates

    optimizer: Literal["adamw", "rmsprop"] = "adamw"
    learning_rate: Weight = 1e-5
    weight_decay: Weight = 0.01  # AdamW only
    schedule: Literal["constant", "linear"] = "constant"
    text_learning_rate: Weight = 0.0  # above 0, the text encoder gets its own AdamW and schedule
    clip: Weight = 40.0
    reset_optimizer: bool = False  # at each new domain

    cuda_graphs: bool = True  # false needs less of a GPU's memory, and is several times slower
    tensorboard: bool = False
    evaluate_every: Count = 0  # updates between scores in the log of an ordinary run
    checkpoint_seconds: Weight = 120.0  # and after each domain

    def __post_init__(self) -> None:
        if not (self.imitation or self.dagger or self.a2c):
            raise ValueError("one of `imitation`, `dagger` and `a2c` must be above 0")


def varied(source: Source, config: TrainConfig, seed: int, whole_walks: bool = False) -> Source:
    """Return a source under the edits and mirroring. With `whole_walks`, as a speaker needs, edits mix by episode."""
    if config.edits:
        mix = "episode" if whole_walks else config.mix
        source = Edited(source, config.edits, mix, config.steps, max(1, config.updates), seed)
    return Mirrored(source, seed) if config.mirror else source
