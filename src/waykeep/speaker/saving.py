"""A speaker's file: ours, which describes itself, or a checkpoint of the original code."""

from pathlib import Path
from typing import Any

import msgspec

from waykeep.data.tokenizers import TextConfig, Tokenizer
from waykeep.errors import InputError
from waykeep.files import PathLike
from waykeep.speaker.network import Speaker, SpeakerDesign
from waykeep.states import load_state, save_state
from waykeep.weights import Shapes, fill, read_weights, their_name

_RULES = [
    ("moves", "encoder.lstm"),
    (r"look\.query", "encoder.attention_layer.linear_in"),
    (r"look\.combine", "encoder.attention_layer.linear_out"),
    ("route", "encoder.post_lstm"),
    ("words", "decoder.embedding"),
    ("lstm", "decoder.lstm"),
    (r"attend\.query", "decoder.attention_layer.linear_in"),
    (r"attend\.combine", "decoder.attention_layer.linear_out"),
    ("projection", "decoder.projection"),
    ("style_hidden", "map_style.projectionh"),
    ("style_cell", "map_style.projectionc"),
]


def save_speaker(path: Path, speaker: Speaker) -> None:
    design = {name: getattr(speaker.design, name) for name in SpeakerDesign.__struct_fields__}
    about = {"design": design, "tokenizer": msgspec.to_builtins(speaker.tokenizer), "scans": speaker.scans}
    save_state(path, about | {"widths": [speaker.features, speaker.style_width], "weights": speaker.state_dict()})


def load_speaker(path: Path) -> Speaker:
    state = load_state(path)
    design, tokenizer = msgspec.convert(state["design"], SpeakerDesign), msgspec.convert(state["tokenizer"], Tokenizer)
    speaker = Speaker(design, tokenizer, *state["widths"])
    speaker.load_state_dict(state["weights"])
    speaker.scans = state["scans"]
    return speaker.eval()


def import_speaker(file: PathLike, text: Tokenizer | TextConfig, **settings: Any) -> Speaker:
    """Return the speaker in an original checkpoint. `text` names the vocabulary that it was trained with.

    `settings` are keys of the [speaker] table that the file does not fix. A style-aware one reads the mean style of
    the first panorama; `style="view"` reads that of the first view, as the released code does.
    """
    path, tokenizer = Path(file), text if isinstance(text, Tokenizer) else Tokenizer.build(text)
    entries = read_weights(path)
    shapes = Shapes(entries, path)
    styled, words = shapes.has("map_style."), shapes.of("decoder.embedding.weight", 0)
    if words != len(tokenizer.words):
        raise InputError(f"{path}: it knows {words:,} words. Give the vocabulary file that it was trained with.")
    if (settings.setdefault("style", "panorama" if styled else "none") != "none") != styled:
        raise InputError(f"{path}: it is {'style-aware' if styled else 'a plain speaker'}. Set speaker.style to match.")
    sizes = {"width": shapes.of("decoder.lstm.weight_hh_l0", 1), "word_width": shapes.of("embedding.weight", 1)}
    design = msgspec.convert(settings | sizes, SpeakerDesign)
    features = shapes.of("encoder.lstm.weight_ih_l0", 1) - 4 * design.angle_repeats
    speaker = Speaker(design, tokenizer, features, shapes.of("projectionh.weight", 1) if styled else 0)
    names = {ours: their_name(ours, _RULES) or ours for ours in speaker.state_dict()}
    fill(speaker, entries, names, path, r"decoder\.baseline_projection")
    return speaker.eval()
