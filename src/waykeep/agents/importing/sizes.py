"""An agent's kind and sizes, read from the shapes of a checkpoint's entries."""

from typing import Any

from waykeep.weights import Shapes

_HEAD_WIDTH = 64  # no file stores the number of heads; every released model has heads this wide
_XLM_R_VOCABULARY = 250_002


def design_of(shapes: Shapes) -> dict[str, Any]:
    """Return the config fields that a fine-tuned checkpoint fixes."""
    critic = {"critic_width": shapes.of("state2value.0.weight", 0)} if shapes.has("critic.") else {}
    if shapes.has("decoder.feat_att_layer"):
        decoder = {
            "kind": "envdrop",
            "width": shapes.of("decoder.lstm.weight_hh", 1),
            "action_width": shapes.of("decoder.embedding.0.weight", 0),
            "angle_repeats": shapes.of("decoder.embedding.0.weight", 1) // 4,
        }
        if shapes.has("word_embeddings"):
            return critic | _text(shapes, "encoder.layer") | decoder
        words = {"vocabulary": shapes.of("embedding.weight", 0), "word_width": shapes.of("embedding.weight", 1)}
        return critic | decoder | words | {"text_layers": 0}
    design = critic | backbone_of(shapes)
    if design["kind"] == "vlnbert":
        design["angle_repeats"] = (shapes.of("action_state_project.0.weight", 1) - design["width"]) // 4
    return design


def backbone_of(shapes: Shapes) -> dict[str, Any]:
    """Return the config fields that a transformer's pre-training fixes."""
    if shapes.has("hist_embeddings"):
        return _text(shapes, "encoder.layer") | {
            "kind": "hamt",
            "cross_layers": shapes.layers("x_layers"),
            "panorama_layers": shapes.layers("pano_encoder.layer"),
            "history_positions": shapes.of("hist_embeddings.position_embeddings.weight", 0),
        }
    if shapes.has("lalayer"):
        return _text(shapes, "lalayer") | {
            "kind": "vlnbert",
            "form": "prevalent",
            "cross_layers": shapes.layers("addlayer"),
        }
    return _text(shapes, "encoder.layer") | {"kind": "vlnbert", "form": "oscar"}


def features_of(shapes: Shapes, design: dict[str, Any]) -> int:
    """Return the width of the image features that a fine-tuned checkpoint takes."""
    if design["kind"] == "hamt":
        return shapes.of("img_embeddings.img_linear.weight", 1)
    if design["kind"] == "envdrop":
        return shapes.of("feat_att_layer.linear_in.weight", 0) - 4 * design["angle_repeats"]
    projection = "img_projection.weight" if design["form"] == "oscar" else "visn_fc.weight"
    return shapes.of(projection, 1) - 4 * design["angle_repeats"]


def _text(shapes: Shapes, stack: str) -> dict[str, Any]:
    vocabulary = shapes.of("word_embeddings.weight", 0)
    return {
        "vocabulary": vocabulary,
        "width": shapes.of("word_embeddings.weight", 1),
        "positions": shapes.of(".embeddings.position_embeddings.weight", 0),
        "feed_forward": shapes.of("intermediate.dense.weight", 0),
        "text_layers": shapes.layers(stack),
    } | ({"norm_epsilon": 1e-5} if vocabulary == _XLM_R_VOCABULARY else {})


def heads_for(width: int, settings: dict[str, Any]) -> int:
    """Keep the configured number of heads if it was meant for this width."""
    return (
        settings["heads"]
        if "heads" in settings and settings.get("width", width) == width
        else max(1, width // _HEAD_WIDTH)
    )
