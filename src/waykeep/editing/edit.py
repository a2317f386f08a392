"""What an edit is: the 36 views of a panorama in, and 36 edited views out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from waykeep.editing.workshop import Workshop
from waykeep.seeds import stream
from waykeep.settings import Options
from waykeep.world.viewpoints import Key


class EditOptions(Options, kw_only=True):
    seed: int = 0  # apart from a run's, so that runs share their edited environments


class Edit:
    options_type: type[EditOptions] = EditOptions

    def __init__(self, options: Any, workshop: Workshop) -> None:
        self.options, self.workshop = options, workshop

    def __call__(self, key: Key, views: Tensor) -> Tensor:
        """Return the edited views. Both are uint8 [36, 3, height, width]."""
        raise NotImplementedError

    def made_from(self) -> object:
        """Return whatever decides the result besides the options and the views, such as a digest of weights."""
        return None

    def scans(self) -> Sequence[str]:
        """Return the scans that it has learnt or borrows from, besides a view's own."""
        return ()

    def random(self, *purpose: str) -> np.random.Generator:
        """Return draws that depend on their purpose alone, such as a viewpoint, and never on the order of work."""
        return stream("edit", self.options.seed, *purpose)
