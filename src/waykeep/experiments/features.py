"""The [features] table: what a run's agent sees."""

from pathlib import Path

from waykeep.errors import InputError
from waykeep.files import cache_entry, digest, sole_writer
from waykeep.imagery.captions import ENCODER
from waykeep.imagery.encoders import CLIP, PreprocessingName
from waykeep.imagery.projection import Camera
from waykeep.imagery.viewer import Viewer
from waykeep.settings import Count, Options
from waykeep.world.feature_import import write_imported
from waykeep.world.features import FeatureStore, has_variant

HOUSES = "houses"  # as `images`: the pictures of the benchmark's generated houses


class FeaturesConfig(Options, kw_only=True):
    """Features come from `path`, else from `images`, else from the data folder's captions."""

    path: str = ""  # a store, or a TSV or HDF5 file
    images: str = ""  # a folder of panoramas or views
    labels: str = ""  # a folder of semantic views, if they are not beside the images
    camera: Camera | None = None
    encoder: str = ""  # CLIP ViT-B/16 for images, and all-MiniLM-L6-v2 for captions
    preprocessing: PreprocessingName = "own"
    width: Count = 0  # what an encoder's output is reduced to, or what the file must have; 0 takes what comes
    batch: Count = 0  # views at a time; 0 goes by their size
    half: bool = True  # on a GPU, the style network and the image encoder compute in float16
    blind: bool = False

    def __post_init__(self) -> None:
        self.encoder = self.encoder or (CLIP if self.images else ENCODER)

    def viewer(self, camera: Camera | None = None) -> Viewer:
        return Viewer(self.encoder, self.preprocessing, camera or self.camera or Camera(), self.width)

    def describe(self) -> str:
        source = Path(self.path or (self.encoder if self.images else "caption")).name
        return "vision blanked" if self.blind else f"{source} features"


def open_store(source: Path, width: int = 0) -> FeatureStore:
    """Open a store. A file is imported into the cache on first use."""
    if not source.exists():
        raise InputError(f"{source}: no such features. Put the file there, or point the config at yours.")
    folder = source
    if source.is_file():
        folder = cache_entry("imported", digest(source), width)
        with sole_writer(folder, patient=True):
            if not has_variant(folder):
                write_imported(source, folder, width=width if source.suffix in (".hdf5", ".h5") else None)
    store = FeatureStore(folder)
    if width not in (0, store.record().width):
        raise InputError(
            f"{source}: its features are {store.record().width} wide, and features.width is {width}. "
            "Use the file that the preset expects, or set features.width to match."
        )
    return store
