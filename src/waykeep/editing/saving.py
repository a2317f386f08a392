"""The editors' files: ours, which describe themselves, and the checkpoints of the original programs."""

import math
from pathlib import Path
from typing import Any

import torch

from waykeep.editing.spade_networks import Spade, SpadeDesign
from waykeep.editing.style_network import StyleDesign, StyleNetwork
from waykeep.errors import InputError
from waykeep.files import PathLike
from waykeep.imagery.labels import MASK
from waykeep.settings import convert
from waykeep.states import load_state, save_state
from waykeep.weights import Rules, Shapes, fill, read_weights, their_name

_STYLE_FILES = "checkpoint_transformer.pth", "checkpoint_embeddings.pth", "checkpoint_stylepredictor.pth"
_SPADE_RULES: Rules = [
    ("start", "fc"),
    ("out", "conv_img"),
    ("mean", "fc_mu"),
    ("log_variance", "fc_var"),
    *((rf"layers\.{index}", f"layer{index + 1}.0") for index in range(16)),
    *((rf"blocks\.{index}", name) for index, name in enumerate(["head_0", "G_middle_0", "G_middle_1"])),
    *((rf"blocks\.{index + 3}", f"up_{index}") for index in range(16)),
    *(
        (rf"{ours}\.{stage}", f"discriminator_{scale}.model{theirs}")
        for scale, ours in enumerate(["whole", "halved"])
        for stage, theirs in [("first", "0.0"), ("last", "4.0"), *((rf"middle\.{i}", f"{i + 1}.0.0") for i in range(3))]
    ),
]
_NORM_PARTS = {
    ".norm.": ".param_free_norm.",
    ".shared.": ".mlp_shared.0.",
    ".scale.": ".mlp_gamma.",
    ".shift.": ".mlp_beta.",
}


def save_editor(path: Path, network: StyleNetwork | Spade) -> None:
    kind, shape = ("spade", SpadeDesign) if isinstance(network, Spade) else ("style", StyleDesign)
    weights = {name: w for name, w in network.state_dict().items() if not name.startswith("discriminator.")}
    design = {name: getattr(network.design, name) for name in shape.__struct_fields__}
    save_state(path, {kind: design, "scans": network.scans, "weights": weights})


def _load(path: Path, kind: str) -> Any:
    state = load_state(path)
    if kind not in state:
        raise InputError(f"{path}: it holds no {kind} network. Check {kind}.weights.")
    design = convert(state[kind], SpadeDesign if kind == "spade" else StyleDesign, path)
    network = Spade(design, judged=False) if kind == "spade" else StyleNetwork(design)
    network.load_state_dict(state["weights"])
    network.scans = state["scans"]
    return network.eval()


def import_style(weights: PathLike) -> StyleNetwork:
    """Return the style network in a file of ours, or in the folder of style-augmentation's checkpoints."""
    if not Path(weights).is_dir():
        return _load(Path(weights), "style")
    transformer, statistics, predictor = (Path(weights) / name for name in _STYLE_FILES)
    network = StyleNetwork(StyleDesign(predictor="inception" if predictor.exists() else "none"))
    layers = {"down": 0, "first": 3, "second": 3, "up": 8, "out": 10}
    names = {}
    for ours in network.state_dict():
        if (stack := ours.partition(".")[0]) in layers:
            *_, index, part, kind = ("0", *ours.split(".")[1:])
            part = {"scale": "fc_gamma", "shift": "fc_beta"}.get(part, part) + {"first": "1", "second": "2"}.get(
                stack, ""
            )
            names[ours] = f"state_dict_ghiasi.layers.{layers[stack] + int(index)}.{part}.{kind}"
    fill(network, read_weights(transformer), names, transformer, "", whole=False)
    if network.predictor is not None:
        used = [name for name in network.predictor.state_dict() if not name.endswith("num_batches_tracked")]
        names = {name: f"state_dict_stylepredictor.{name}" for name in used}
        fill(network.predictor, read_weights(predictor), names, predictor, "", whole=False)
    found, wanted = read_weights(statistics), {"pbn_embedding_mean": (100,), "pbn_embedding_covariance": (100, 100)}
    if any(name not in found or found[name].squeeze().shape != shape for name, shape in wanted.items()):
        raise InputError(f"{statistics}: it needs the entries and shapes {wanted}. Download it again.")
    network.set_distribution(*(found[name].squeeze() for name in wanted))
    return network.eval()


def _spade_files(path: Path) -> list[Path]:
    """Return the files behind `spade.weights`: a generator's, its encoder's, and any discriminator's."""
    generator = path / "latest_net_G.pth" if path.is_dir() else path
    if not generator.name.endswith("_G.pth"):
        return [generator]
    encoder, judge = (generator.with_name(generator.name.removesuffix("G.pth") + f"{part}.pth") for part in "ED")
    return [generator, encoder, *([judge] if judge.exists() else [])]


def import_spade(weights: PathLike) -> Spade:
    """Return the SPADE in a file of ours, or in the original's `<epoch>_net_G.pth` and the files beside it."""
    files = _spade_files(Path(weights))
    if len(files) == 1:
        return _load(files[0], "spade")
    entries = [read_weights(file) for file in files]
    with torch.device("meta"):  # drawing 100 million random weights would take longer than loading
        spade = Spade(_spade_design(Shapes(entries[0], files[0]), files[0]), judged=len(files) == 3)
    for network, found, file in zip(spade.to_empty(device="cpu").children(), entries, files, strict=True):
        own = network.state_dict()
        fill(network, found, {ours: _spade_name(ours, f"{ours}_u" in own) for ours in own}, file, "$^")
    return spade.eval()


def _spade_design(shapes: Shapes, file: Path) -> SpadeDesign:
    classes, doublings = shapes.of("mlp_shared.0.weight", 1), 1 + shapes.count(r"up_(\d+)\.")
    if classes not in (MASK, MASK + 1):
        raise InputError(f"{file}: it takes {classes} labels, but Matterport has {MASK}, or one more with masking.")
    first = math.isqrt(shapes.of("fc.weight", 0) // shapes.of("head_0.conv_0.weight_orig", 0))
    design = {
        "size": first * 2**doublings,
        "doublings": doublings,
        "width": shapes.of("conv_img.weight", 1),
        "norm_width": shapes.of("mlp_shared.0.weight", 0),
        "style_width": shapes.of("fc.weight", 1),
        "masking": classes > MASK,
    }
    return convert(design, SpadeDesign, file)


def _spade_name(ours: str, is_spectral: bool) -> str:
    name = their_name(ours, _SPADE_RULES) or ours
    for part, theirs in _NORM_PARTS.items():
        name = name.replace(part, theirs)
    return name + "_orig" * is_spectral
