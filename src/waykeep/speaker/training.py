"""The [speaker] table, and training a speaker."""

from pathlib import Path
from typing import Literal

import torch

from waykeep import team
from waykeep.data.sources import Shared, Source
from waykeep.fitting import CHECKPOINT_SECONDS, descend, fit
from waykeep.settings import Count, Positive, Weight
from waykeep.speaker.narrator import Narrator
from waykeep.speaker.network import SpeakerDesign
from waykeep.training.optimizers import rate_factor

_CLIP = 40.0


class SpeakerConfig(SpeakerDesign, kw_only=True):
    checkpoint: str = ""  # a speaker of the original code, used as it is
    styles: str = ""  # a style TSV file or store; if empty, styles come from SPADE's encoder
    updates: Count = 80_000
    batch: Positive = 64
    learning_rate: Weight = 1e-4
    schedule: Literal["constant", "linear"] = "constant"
    seed: int = 0  # apart from a run's, so that runs share their speaker


def train_speaker(
    narrator: Narrator,
    source: Source,
    config: SpeakerConfig,
    checkpoint: Path,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
) -> None:
    """Minimise the mean cross-entropy of the source's instructions."""
    speaker = narrator.speaker
    encoder = [*speaker.moves.parameters(), *speaker.look.parameters(), *speaker.route.parameters()]
    decoder = [parameter for parameter in speaker.parameters() if parameter not in set(encoder)]
    optimizer = torch.optim.Adam([{"params": encoder}, {"params": decoder}], fused=True)

    def step(update: int) -> None:
        for group in optimizer.param_groups:
            group["lr"] = config.learning_rate * rate_factor(config.schedule, (update + 0.5) / config.updates)
        total, tokens = narrator.loss(Shared(source).draw(update, 0))
        descend(optimizer, total / team.mean(total.new_tensor(tokens)), _CLIP)

    fit(checkpoint, speaker, [optimizer], step, config.updates, config.seed, "Training the speaker", checkpoint_seconds)
