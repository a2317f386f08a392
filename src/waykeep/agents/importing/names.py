"""The originals' parameter names, as rules that turn ours into theirs. Each rule is a pattern and its replacement."""

from waykeep.agents.catalogue import AgentConfig
from waykeep.agents.envdrop import EnvDropConfig
from waykeep.agents.vlnbert import VlnBertConfig
from waykeep.weights import Rules


def _attention(ours: str, projections: str, output: str) -> Rules:
    return [
        (rf"{ours}\.(?P<part>query|key|value)", rf"{projections}.\g<part>"),
        (rf"{ours}\.out", f"{output}.dense"),
        (rf"{ours}\.norm", f"{output}.LayerNorm"),
    ]


def _layer(ours: str, attention: str, expand: str, shrink: str) -> Rules:
    return [
        *_attention(rf"{ours}\.attention", f"{attention}.self", f"{attention}.output"),
        (rf"{ours}\.expand", f"{expand}.dense"),
        (rf"{ours}\.shrink", f"{shrink}.dense"),
        (rf"{ours}\.norm", f"{shrink}.LayerNorm"),
    ]


def _bert_layers(ours: str, theirs: str) -> Rules:
    return _layer(rf"{ours}\.(\d+)", *(rf"{theirs}.\1.{part}" for part in ("attention", "intermediate", "output")))


def _cross_layers(theirs: str) -> Rules:
    rules = _attention(
        r"layers\.(\d+)\.cross", rf"{theirs}.\1.visual_attention.att", rf"{theirs}.\1.visual_attention.output"
    )
    for stream, short in ("vision", "visn"), ("language", "lang"):
        parts = (rf"{theirs}.\1.{short}_{part}" for part in ("self_att", "inter", "output"))
        rules += _layer(rf"layers\.(\d+)\.{stream}", *parts)
    return rules


def text_rules(ours: str, root: str, layers: str = "encoder.layer") -> Rules:
    tables = {"words": "word_embeddings", "positions": "position_embeddings", "types": "token_type_embeddings"}
    embeddings = [
        (rf"{ours}\.{key}", f"{root}embeddings.{name}") for key, name in (tables | {"norm": "LayerNorm"}).items()
    ]
    return embeddings + _bert_layers(rf"{ours}\.layers", root + layers)


def _view(ours: str, theirs: str) -> Rules:
    parts = {
        "image": "img_linear",
        "image_norm": "img_layer_norm",
        "angle": "ang_linear",
        "angle_norm": "ang_layer_norm",
    }
    return [(rf"{ours}\.{key}", theirs + name) for key, name in parts.items()]


_ROOT = "vln_bert.vln_bert."  # the module's name in the file, then the backbone's inside it
_ENVDROP: Rules = [
    ("action", "decoder.embedding.0"),
    ("cell", "decoder.lstm"),
    ("view_query", "decoder.feat_att_layer.linear_in"),
    ("text_query", "decoder.attention_layer.linear_in"),
    ("combine", "decoder.attention_layer.linear_out"),
    ("candidate_query", "decoder.candidate_att_layer.linear_in"),
]
_LSTM_READER: Rules = [
    (r"reader\.words", "encoder.embedding"),
    (r"reader\.lstm", "encoder.lstm"),
    (r"reader\.summary", "encoder.encoder2decoder"),
]
_BERT_READER: Rules = [*text_rules(r"reader\.text", "encoder."), (r"reader\.summary", "encoder_pos.encoder2decoder")]


def _recurrence(root: str) -> Rules:
    return [
        ("action", "vln_bert.action_state_project.0"),
        ("action_norm", "vln_bert.action_LayerNorm"),
        ("match_norm", f"{root}vis_lang_LayerNorm"),
        ("update", f"{root}state_proj"),
        ("update_norm", f"{root}state_LayerNorm"),
    ]


_OSCAR: Rules = [
    *text_rules("text", f"{_ROOT}bert."),
    ("pooler", f"{_ROOT}bert.pooler.dense"),
    ("candidate", "vln_bert.img_projection"),
    ("candidate_norm", "vln_bert.cand_LayerNorm"),
    *_recurrence(_ROOT),
]
_PREVALENT: Rules = [
    *text_rules("text", _ROOT, "lalayer"),
    *_cross_layers(f"{_ROOT}addlayer"),
    ("pooler", f"{_ROOT}pooler.dense"),
    ("candidate", f"{_ROOT}vision_encoder.visn_fc"),
    ("candidate_norm", f"{_ROOT}vision_encoder.visn_layer_norm"),
    *_recurrence("vln_bert."),
]
_HAMT: Rules = [
    *text_rules("text", _ROOT),
    *_cross_layers(f"{_ROOT}encoder.x_layers"),
    *_view(r"observation\.view", f"{_ROOT}img_embeddings."),
    (r"observation\.kinds", f"{_ROOT}img_embeddings.nav_type_embedding"),
    (r"observation\.norm", f"{_ROOT}img_embeddings.layer_norm"),
    *_view(r"history\.view", f"{_ROOT}hist_embeddings."),
    *_view(r"history\.panorama", f"{_ROOT}hist_embeddings.pano_"),
    *_bert_layers(r"history\.layers", f"{_ROOT}hist_embeddings.pano_encoder.layer"),
    (r"history\.opening", f"{_ROOT}hist_embeddings.cls_token"),
    (r"history\.positions", f"{_ROOT}hist_embeddings.position_embeddings"),
    (r"history\.kind", f"{_ROOT}hist_embeddings.type_embedding"),
    (r"history\.norm", f"{_ROOT}hist_embeddings.layer_norm"),
    ("head", f"{_ROOT}next_action.net"),
]


def rules_for(config: AgentConfig) -> Rules:
    if isinstance(config, EnvDropConfig):
        own = _ENVDROP + (_BERT_READER if config.text_layers else _LSTM_READER)
    elif isinstance(config, VlnBertConfig):
        own = _OSCAR if config.form == "oscar" else _PREVALENT
    else:
        own = _HAMT
    return [*own, ("critic", "critic.state2value")]


def unread(config: AgentConfig) -> str:
    """Return a pattern for the entries that the original saves but never reads."""
    if isinstance(config, EnvDropConfig):
        return r"decoder\.(feat|candidate)_att_layer\.linear_out|encoder\.pooler"
    if isinstance(config, VlnBertConfig):
        return r"vln_bert\.(img_projection|cand_LayerNorm)|.*\.addlayer\.\d+\.lang_"
    return rf".*\.x_layers\.{config.cross_layers - 1}\.lang_"
