"""The [style] table, and training a style network with its predictor."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from waykeep import team
from waykeep.editing.crops import Draw
from waykeep.editing.perception import RandomFilters, Vgg19
from waykeep.editing.style_network import StyleDesign, StyleNetwork
from waykeep.fitting import CHECKPOINT_SECONDS, descend, fit
from waykeep.seeds import stream
from waykeep.settings import Count, Positive, Weight

_STYLES_MEASURED = 1024


class StyleConfig(StyleDesign, kw_only=True):
    weights: str = ""  # a file of ours, or the folder of style-augmentation's three checkpoints
    updates: Count = 0  # above 0 and without `weights`, a network is trained
    content: str = ""  # a folder of pictures; if empty, the training scans' views
    styles: str = ""  # a folder of paintings; if empty, made-up ones
    vgg: str = ""  # VGG-19's weights for the losses; if empty, random filters
    size: Positive = 256
    batch: Positive = 8
    learning_rate: Weight = 1e-3
    style_weight: Weight = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        if self.size < 24 or self.predictor == "none":
            raise ValueError("training needs a `size` of at least 24, and a `predictor`")


def style_distance(made: Tensor, wanted: Tensor) -> Tensor:
    """Return how far the Gram matrices of two sets of feature maps are apart, relative to their size."""
    own, other = (maps.flatten(2) @ maps.flatten(2).mT / maps[0, 0].numel() for maps in (made, wanted))
    return ((own - other).square().sum((1, 2)) / (other.square().sum((1, 2)) + 1e-3)).mean()


def content_distance(made: Tensor, wanted: Tensor) -> Tensor:
    """Compare where features are, and not how strong: their strength is style."""
    return F.mse_loss(F.instance_norm(made, eps=1e-3), F.instance_norm(wanted, eps=1e-3))


def train_style(
    network: StyleNetwork,
    perception: Vgg19 | RandomFilters,
    contents: Draw,
    paintings: Draw,
    config: StyleConfig,
    checkpoint: Path,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
) -> None:
    """Train on Ghiasi et al.'s content and style losses, then fit the distribution of the paintings' styles."""
    predictor, optimizer = network.predictor, torch.optim.Adam(network.parameters(), fused=True)
    assert predictor is not None

    def batch(draw: Draw, places: Sequence[int], *purpose: int | str) -> Tensor:
        return torch.stack([draw(stream(config.seed, *purpose, place)) for place in places]).to(network.mean) / 255

    def step(update: int) -> None:
        places = team.share(range(config.batch))
        content, painting = batch(contents, places, "content", update), batch(paintings, places, "painting", update)
        made = network(content, predictor(painting))
        made_maps, content_maps, painting_maps = (perception(4 * images - 2) for images in (made, content, painting))
        style = sum(map(style_distance, made_maps, painting_maps)) / len(made_maps)
        layout = content_distance(*(maps[perception.content_level] for maps in (made_maps, content_maps)))
        optimizer.param_groups[0]["lr"] = config.learning_rate * min(1, 2 * (1 - update / config.updates))
        descend(optimizer, layout + config.style_weight * style)

    fit(checkpoint, network, [optimizer], step, config.updates, config.seed, "Training styles", checkpoint_seconds)
    with torch.no_grad():
        firsts = range(0, _STYLES_MEASURED, 16)
        styles = torch.cat([predictor(batch(paintings, range(first, first + 16), "measured")) for first in firsts])
    network.set_distribution(styles.mean(0), styles.T.cov().reshape(network.root.shape))
