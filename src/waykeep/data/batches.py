"""Episodes that are walked together."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from waykeep.data.episodes import Episode, locate
from waykeep.world.atlas import Atlas
from waykeep.world.features import ORIGINAL
from waykeep.world.paths import Paths


@dataclass(frozen=True)
class Batch:
    episodes: tuple[Episode, ...]
    variants: tuple[str, ...]  # the feature variant that each row sees
    scale: Tensor | None = None  # [episodes, D], multiplies a row's image features throughout its walk
    edited_at: Tensor | None = None  # [episodes, steps + 1]; where false, the row sees the original
    sides: Tensor | None = None  # [episodes], −1 for a row that sees the world in a mirror

    @classmethod
    def of(cls, episodes: Sequence[Episode], variant: str = ORIGINAL) -> "Batch":
        return cls(tuple(episodes), (variant,) * len(episodes))

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        def joined(parts: list[Tensor | None]) -> Tensor | None:
            """A batch without one of these tensors has all ones."""
            like = next((part for part in parts if part is not None), None)
            if like is None:
                return None
            pairs = zip(batches, parts, strict=True)
            return torch.cat([like.new_ones(len(b), *like.shape[1:]) if part is None else part for b, part in pairs])

        return cls(
            tuple(episode for batch in batches for episode in batch.episodes),
            tuple(variant for batch in batches for variant in batch.variants),
            *(joined([getattr(batch, name) for batch in batches]) for name in ("scale", "edited_at", "sides")),
        )

    def __len__(self) -> int:
        return len(self.episodes)

    def __getitem__(self, rows: slice) -> "Batch":
        tensors = (None if part is None else part[rows] for part in (self.scale, self.edited_at, self.sides))
        return Batch(self.episodes[rows], self.variants[rows], *tensors)

    def paths(self, atlas: Atlas) -> Paths:
        return locate(atlas, self.episodes, [episode.path for episode in self.episodes])

    def goals(self, atlas: Atlas) -> Paths:
        return locate(atlas, self.episodes, [episode.goals for episode in self.episodes])
