"""What is seen from a set of viewpoints, as pictures."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import torch
from torch import Tensor

from waykeep.errors import InputError, some
from waykeep.imagery.projection import Camera
from waykeep.world.viewpoints import VIEWS, Key

_KEPT_BYTES = 2**29


class Imagery:
    """Subclasses load panoramas. Recent ones are remembered, since training an editor meets them again and again."""

    def __init__(self, name: str, keys: Iterable[Key], camera: Camera, device: torch.device | str = "cpu") -> None:
        self.name, self.camera, self.device = name, camera, torch.device(device)
        self._by_scan: dict[str, list[Key]] = {}
        for key in sorted(keys):
            self._by_scan.setdefault(key[0], []).append(key)
        kept = max(2, _KEPT_BYTES // (4 * VIEWS * camera.width * camera.height))
        self.views, self.labels = lru_cache(kept)(self._checked_views), lru_cache(kept)(self.load_labels)

    @property
    def scans(self) -> list[str]:
        return list(self._by_scan)

    def viewpoints(self, scans: Sequence[str] = ()) -> list[Key]:
        """Return the viewpoints of these scans, or of all."""
        if absent := [scan for scan in scans if scan not in self._by_scan]:
            raise InputError(f"{self.name}: no images of scan {some(absent)}. It has {some(self._by_scan)}.")
        return [key for scan in sorted(scans or self._by_scan) for key in self._by_scan[scan]]

    def load_views(self, key: Key) -> Tensor:
        """Return uint8 [36, 3, height, width]."""
        raise NotImplementedError

    def load_labels(self, key: Key) -> Tensor:
        """Return uint8 [36, height, width]."""
        raise NotImplementedError

    def has_labels(self, key: Key) -> bool:
        return True

    def require_labels(self, key: Key) -> None:
        if not self.has_labels(key):
            raise InputError(
                f"{self.name}: viewpoint {'/'.join(key)} has no semantic views, which image synthesis needs. "
                "Give their folder as --labels or features.labels."
            )

    def fingerprint(self, scans: Sequence[str]) -> object:
        """Return something that changes whenever the pictures of these scans do."""
        raise NotImplementedError

    def view(self, key: Key, index: int) -> Tensor:
        return self.views(key)[index]

    def view_labels(self, key: Key, index: int) -> Tensor:
        return self.labels(key)[index]

    def _checked_views(self, key: Key) -> Tensor:
        views = self.load_views(key)
        for (index,) in (views.amin((2, 3)) == views.amax((2, 3))).all(1).nonzero().tolist():
            raise InputError(
                f"{self.name}, viewpoint {'/'.join(key)}: view {index} is one flat colour, as from a failed capture or "
                "render. Make it again."
            )
        return views
