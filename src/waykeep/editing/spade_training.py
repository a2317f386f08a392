"""The [spade] table, SPADE's losses, and its training."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep import team
from waykeep.editing.crops import Draw
from waykeep.editing.masking import mask_classes
from waykeep.editing.spade_networks import Spade, SpadeDesign, sample_style
from waykeep.fitting import CHECKPOINT_SECONDS, descend, fit
from waykeep.seeds import stream
from waykeep.settings import Count, Positive, Weight

Verdicts = list[list[Tensor]]  # [scale][stage]

_PERCEPTUAL_SHARES = [1 / 32, 1 / 16, 1 / 8, 1 / 4, 1]


class SpadeConfig(SpadeDesign, kw_only=True):
    weights: str = ""  # a file of ours, or the original's <epoch>_net_G.pth with its _E beside it
    updates: Count = 0  # above 0 and without `weights`, a network is trained
    batch: Positive = 16
    learning_rate: Weight = 1e-4  # the discriminator's is four times this
    matching_weight: Weight = 10.0
    kl_weight: Weight = 0.05
    vgg: str = ""  # VGG-19's weights; if given, there is a perceptual loss
    perceptual_weight: Weight = 10.0
    pixel_weight: Weight = 0.0  # of an L1 loss that the paper lacks, and that makes short trainings usable
    seed: int = 0


def discriminator_loss(real: Verdicts, fake: Verdicts) -> Tensor:
    """Return the hinge loss."""
    scales = [(1 - r[-1]).relu().mean() + (1 + f[-1]).relu().mean() for r, f in zip(real, fake, strict=True)]
    return torch.stack(scales).mean()


def adversarial_loss(fake: Verdicts) -> Tensor:
    return -torch.stack([stages[-1].mean() for stages in fake]).mean()


def matching_loss(real: Verdicts, fake: Verdicts) -> Tensor:
    pairs = [pair for r, f in zip(real, fake, strict=True) for pair in zip(r[:-1], f[:-1], strict=True)]
    return torch.stack([F.l1_loss(f, r.detach()) for r, f in pairs]).sum() / len(real)


def kl_loss(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Return the divergence from a standard normal, summed over the batch too."""
    return -0.5 * (1 + log_variance - mean**2 - log_variance.exp()).sum()


def perceptual_loss(vgg: nn.Module, real: Tensor, fake: Tensor) -> Tensor:
    levels = zip(_PERCEPTUAL_SHARES, vgg(fake), vgg(real), strict=True)
    return torch.stack([share * F.l1_loss(made, wanted) for share, made, wanted in levels]).sum()


def train_spade(
    spade: Spade,
    crops: Draw,
    vgg: nn.Module | None,
    config: SpadeConfig,
    checkpoint: Path,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
) -> None:
    """Take a step for the generator and encoder on each batch, then one for the discriminator on a fresh fake."""
    judge = spade.discriminator
    assert judge is not None
    painters = [*spade.generator.parameters(), *spade.encoder.parameters()]
    for_painters, for_judge = (
        torch.optim.Adam(parameters, rate * config.learning_rate, (0.0, 0.9), fused=True)
        for parameters, rate in [(painters, 1), (judge.parameters(), 4)]
    )

    def paint(labels: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = spade.encoder(real)
        style = sample_style(mean, log_variance, torch.randn_like(mean))
        return spade.generator(labels, style), kl_loss(mean, log_variance) * team.size()

    def step(update: int) -> None:
        places = team.share(range(config.batch))
        layers = torch.stack([crops(stream(config.seed, "crop", update, place)) for place in places])
        real, labels = layers[:, :3] / 127.5 - 1, layers[:, 3]
        if config.masking:
            labels = mask_classes(labels, 1, stream(config.seed, "mask", update, team.rank()))
        fake, divergence = paint(labels, real)
        on_real, on_fake = judge(labels, real), judge(labels, fake)  # the first serves both steps
        loss = adversarial_loss(on_fake) + config.matching_weight * matching_loss(on_real, on_fake)
        loss += config.kl_weight * divergence + config.pixel_weight * F.l1_loss(fake, real)
        descend(for_painters, loss + config.perceptual_weight * perceptual_loss(vgg, real, fake) if vgg else loss)
        with torch.no_grad():
            fake, _ = paint(labels, real)
        descend(for_judge, discriminator_loss(on_real, judge(labels, fake)))

    optimizers = [for_painters, for_judge]
    fit(checkpoint, spade, optimizers, step, config.updates, config.seed, "Training SPADE", checkpoint_seconds)
