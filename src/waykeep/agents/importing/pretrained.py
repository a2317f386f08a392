"""Agents that start from part of their weights: a pre-training file of the field, or a Hugging Face text encoder."""

from pathlib import Path

import msgspec
import torch

from waykeep.agents.agent import Follower
from waykeep.agents.catalogue import AgentConfig, build_agent
from waykeep.agents.importing.checkpoints import resized
from waykeep.agents.importing.names import rules_for, text_rules
from waykeep.agents.importing.sizes import backbone_of
from waykeep.data.hub import from_hub
from waykeep.data.tokenizers import Tokenizer
from waykeep.errors import InputError
from waykeep.weights import Shapes, fill, read_weights, their_name

_ANY = ""  # pre-training has heads that navigation does not; they are listed, and are no fault
_BACKBONE = "vln_bert.vln_bert."
_FINE_TUNING_ONLY = ("match_norm.", "update.", "update_norm.")


def from_pretraining(path: Path, config: AgentConfig, tokenizer: Tokenizer, features: int) -> Follower:
    """Start from OSCAR's or PREVALENT's `pytorch_model.bin`, or HAMT's `model_step_N.pt`."""
    entries = read_weights(path)
    if any(name.startswith(("vln_bert.", "decoder.")) for name in entries):
        raise InputError(f"{path}: this is a fine-tuned agent. Give it as start.checkpoint.")
    # PREVALENT's file may be the bare backbone, which the others hold under "bert.".
    if not any(name.startswith("bert.") for name in entries):
        entries = {f"bert.{name}": tensor for name, tensor in entries.items()}
    backbone = {name: tensor for name, tensor in entries.items() if ".vision_backbone." not in name}
    config = resized(msgspec.to_builtins(config), backbone_of(Shapes(backbone, path)), path)
    agent, rules, names = build_agent(config, tokenizer, features), rules_for(config), {}
    for ours in agent.state_dict():
        theirs = their_name(ours, rules) or ""
        if theirs.startswith(_BACKBONE) and not ours.startswith(_FINE_TUNING_ONLY):
            inner = theirs.removeprefix(_BACKBONE).removeprefix("bert.")
            names[ours] = inner if inner.startswith("next_action.") else f"bert.{inner}"
    fill(agent, entries, names, path, _ANY)
    return agent


def from_text_encoder(name: str, config: AgentConfig, tokenizer: Tokenizer, features: int) -> Follower:
    """Start the text encoder from the first `text_layers` layers of a BERT or XLM-R, whose widths the agent takes."""
    model = from_hub("AutoModel", name)
    theirs, entries = model.config, model.state_dict()
    if theirs.model_type not in ("bert", "xlm-roberta", "roberta") or theirs.hidden_act != "gelu":
        raise InputError(f"{name}: start.text_encoder takes a BERT, RoBERTa or XLM-R, and this is {theirs.model_type}.")
    if not 0 < config.text_depth <= theirs.num_hidden_layers:
        raise InputError(f"{name}: it has {theirs.num_hidden_layers} layers. Set agent.text_layers from 1 to that.")
    skipped = 0 if theirs.model_type == "bert" else theirs.pad_token_id + 1  # RoBERTa counts positions from here
    positions, types = "embeddings.position_embeddings.weight", "embeddings.token_type_embeddings.weight"
    entries[positions] = entries[positions][skipped:]
    entries[types] = torch.cat([entries[types]] * 2)[:2]  # RoBERTa has one row, and HAMT reads a second
    design = {
        "vocabulary": theirs.vocab_size,
        "width": theirs.hidden_size,
        "heads": theirs.num_attention_heads,
        "feed_forward": theirs.intermediate_size,
        "positions": len(entries[positions]),
        "norm_epsilon": theirs.layer_norm_eps,
    }
    agent = build_agent(resized(msgspec.to_builtins(config), design, name), tokenizer, features)
    rules = [*text_rules(r"(?:reader\.)?text", ""), ("pooler", "pooler.dense")]
    fill(agent, entries, {ours: found for ours in agent.state_dict() if (found := their_name(ours, rules))}, name, _ANY)
    return agent
