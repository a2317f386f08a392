"""Where the field's files come from, and under which terms."""

from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import NamedTuple

from waykeep.files import read_lines

MATTERPORT = (
    "derived from Matterport3D: non-commercial research only, under https://kaldir.vc.in.tum.de/matterport/MP_TOS.pdf"
)
_GITHUB = "https://raw.githubusercontent.com"
_DROPBOX = "https://www.dropbox.com"
_HAMT = f"{_DROPBOX}/sh/3a5j03u286px604/AABNp887W7_Fhgv13gUt4wzda"


class Origin(NamedTuple):
    pattern: str  # of paths in the data folder
    what: str
    address: str  # {name} stands for the file's
    terms: str = MATTERPORT
    by_hand: bool = False  # it is a page to visit, not a file to fetch
    archive: bool = False  # it is a zip file that holds this one


ORIGINS = [
    Origin(
        "connectivity/*",
        "Navigation graphs (Anderson et al. 2018)",
        f"{_GITHUB}/peteanderson80/Matterport3DSimulator/589d091b111333f9e9f9d6cfd021b2eb68435925/connectivity/{{name}}",
    ),
    Origin(
        "R2R/R2R_*",
        "Room-to-Room (Anderson et al. 2018)",
        f"{_GITHUB}/YicongHong/Fine-Grained-R2R/305ed4cd219d79306bc38650899edc14cfdcfb69/source/R2R-original/{{name}}",
    ),
    Origin(
        "captions/*",
        "View captions, written by a model (NavGPT, Zhou et al. 2024)",
        f"{_GITHUB}/zehao-wang/navnuances/14364e2b869577453faeaf16475676e813a8a0a0/baselines/navgpt4v/data/R2R/"
        "observations_list_summarized/{name}",
    ),
    Origin(
        "NDH/val_*",
        "NDH validation dialogues (Thomason et al. 2019)",
        f"{_GITHUB}/weituo12321/PREVALENT_R2R/868fb53d6b7978bbb10439a59e65044c811ee5c2/tasks/NDH/data/{{name}}",
    ),
    Origin(
        "NDH/train.json",
        "NDH training dialogues (Thomason et al. 2019)",
        "https://cvdn.dev/dataset/NDH/train_val/{name}",
    ),
    Origin("NDH/test_cleaned.json", "NDH test dialogues", "https://cvdn.dev/dataset/NDH/test_cleaned/{name}"),
    Origin(
        "RxR/rxr_*",
        "Room-Across-Room (Ku et al. 2020)",
        "https://storage.googleapis.com/rxr-data/{name}",
        f"CC BY 4.0, and {MATTERPORT}",
    ),
    Origin("R2R/aug_paths.json", "EnvDrop's unlabelled paths", "http://www.cs.unc.edu/~airsplay/{name}"),
    Origin(
        "R2R/prevalent_aug.json",
        "PREVALENT's instructions",
        "https://zenodo.org/record/4437864/files/{name}?download=1",
    ),
    Origin(
        "img_features/CLIP-*.tsv",
        "EnvEdit's features",
        "https://nlp.cs.unc.edu/data/envedit/features.zip",
        archive=True,
    ),
    Origin(
        "img_features/ResNet-152-imagenet.tsv",
        "ResNet-152 ImageNet features",
        f"{_DROPBOX}/s/o57kxh2mn5rkx4o/ResNet-152-imagenet.zip?dl=1",
        archive=True,
    ),
    Origin(
        "img_features/ResNet-152-places365.tsv",
        "ResNet-152 Places365 features",
        f"{_DROPBOX}/s/85tpa6tc3enl5ud/ResNet-152-places365.zip?dl=1",
        archive=True,
    ),
    Origin(
        "style/checkpoint_*",
        "Style networks (Jackson et al. 2019)",
        f"{_GITHUB}/philipjackson/style-augmentation/0273e2e66a894d553c7466773802e09eae41f698/styleaug/checkpoints/{{name}}",
        "MIT",
    ),
    Origin("img_features/*.hdf5", "HAMT's features", _HAMT, by_hand=True),
    Origin("pretrained/hamt*", "HAMT's pre-training", _HAMT, by_hand=True),
    Origin(
        "pretrained/*",
        "VLN-BERT's pre-training",
        "https://github.com/YicongHong/Recurrent-VLN-BERT",
        "its authors'",
        True,
    ),
    Origin(
        "v1/scans",
        "Matterport3D skyboxes (matterport_skybox_images is enough)",
        "https://niessner.github.io/Matterport/",
        by_hand=True,
    ),
]


def origin_of(name: str) -> Origin | None:
    return next((origin for origin in ORIGINS if fnmatch(name, origin.pattern) and ".." not in Path(name).parts), None)


@cache
def checksums() -> dict[str, str]:
    """Return the SHA-256 of each file whose pinned copy we know."""
    return {line.split()[1]: line.split()[0] for _, line in read_lines(Path(__file__).with_name("checksums.txt"))}
