"""The images that `waykeep bench` times: made-up skyboxes on real poses, and full-size networks with random weights."""

from pathlib import Path

import torch

from waykeep.editing.saving import save_editor
from waykeep.editing.style_network import StyleDesign, StyleNetwork
from waykeep.experiments.config import load_config
from waykeep.experiments.studio import Studio
from waykeep.experiments.workloads import Work, Workloads
from waykeep.imagery.folders import SKYBOXES
from waykeep.imagery.pictures import as_picture, resize, write_picture

PANORAMAS = 28  # 1,008 views
_FACE = (1024, 1024)  # as Matterport's are


def styled_features(workloads: Workloads) -> Work:
    """From JPEG skyboxes through 640 × 480 views, the style edit and ViT-B/16, to a feature store."""
    from transformers import ViTConfig, ViTModel, logging

    folder = workloads.scratch / "images"
    torch.manual_seed(0)
    for scan, viewpoint in workloads.graph.viewpoints[:PANORAMAS]:
        _write_skybox(folder / "scans" / scan / SKYBOXES, viewpoint)
    logging.disable_progress_bar()
    ViTModel(ViTConfig()).save_pretrained(folder / "vit")
    save_editor(folder / "style.safetensors", StyleNetwork(StyleDesign(predictor="none")))
    files = {"features.images": "scans", "features.encoder": "vit", "style.weights": "style.safetensors"}
    settings = {key: str(folder / name) for key, name in files.items()}
    config = load_config(None, settings | {"features.half": workloads.machine.precision != "fp32"})
    studio = Studio(config, workloads.data, workloads.device)
    return lambda repeat: studio.encode("st", out=folder / f"store {repeat}")


def _write_skybox(folder: Path, viewpoint: str) -> None:
    """Blown-up noise gives files of some hundred kilobytes, as photographs do."""
    for index, face in enumerate(resize(torch.randint(256, (6, 3, 128, 128), dtype=torch.uint8), _FACE)):
        write_picture(folder / f"{viewpoint}_skybox{index}_sami.jpg", as_picture(face))
