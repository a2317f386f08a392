"""Removing objects by relabelling their classes (EnvEdit §4.2, Appendix H)."""

import numpy as np
import torch
from torch import Tensor

from waykeep.imagery.labels import MASK


def mask_classes(labels: Tensor, count: int, random: np.random.Generator, visible_only: bool = False) -> Tensor:
    """In each map of [n, height, width], give `count` different classes, drawn uniformly, the label `MASK`."""
    ids = labels.flatten(1).long()
    luck = torch.tensor(random.random((len(labels), MASK)), device=labels.device)
    if visible_only:
        luck.scatter_reduce_(1, ids, luck.gather(1, ids) + 1, "amax")
    relabelled = torch.arange(MASK).to(labels).repeat(len(labels), 1).scatter_(1, luck.topk(count).indices, MASK)
    return relabelled.gather(1, ids).view_as(labels)
