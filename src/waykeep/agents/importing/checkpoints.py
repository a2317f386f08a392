"""Fine-tuned checkpoints of the original EnvDrop, Recurrent VLN-BERT and HAMT programs."""

from pathlib import Path
from typing import Any

import msgspec

from waykeep.agents.agent import Follower
from waykeep.agents.catalogue import AgentConfig, agent_config, build_agent
from waykeep.agents.importing.names import rules_for, unread
from waykeep.agents.importing.sizes import design_of, features_of, heads_for
from waykeep.data.tokenizers import TextConfig, Tokenizer
from waykeep.errors import InputError
from waykeep.files import PathLike
from waykeep.weights import Entries, Shapes, fill, read_weights, their_name


def import_checkpoint(file: PathLike, text: Tokenizer | TextConfig, **settings: Any) -> Follower:
    """Return the agent in an original checkpoint, in evaluation mode. Its kind and sizes are read from the file.

    `text` is the tokenising that it was trained with, and `settings` are keys of the [agent] table that no file
    records. HAMT needs one of those: `text_mode`, "updated" for R2R and "static" for RxR and NDH.
    """
    tokenizer = text if isinstance(text, Tokenizer) else Tokenizer.build(text)
    return _load(Path(file), read_weights(Path(file)), settings, tokenizer, None).eval()


def load_checkpoint(path: Path, config: AgentConfig, tokenizer: Tokenizer, features: int) -> Follower:
    """Return the checkpoint's agent for a run, with the run's settings wherever the file does not fix them."""
    return _load(path, read_weights(path), msgspec.to_builtins(config), tokenizer, features)


def resized(settings: dict[str, Any], design: dict[str, Any], source: object) -> AgentConfig:
    """Return the config with the sizes that some weights fix."""
    for key in "kind", "form":
        if key in design and settings.get(key, design[key]) != design[key]:
            raise InputError(
                f"{source}: its weights are {design[key]}'s, but agent.{key} is {settings[key]}. Change one."
            )
    return agent_config(settings | {"heads": heads_for(design["width"], settings)} | design, source)


def _load(
    path: Path, entries: Entries, settings: dict[str, Any], tokenizer: Tokenizer, features: int | None
) -> Follower:
    if not any(name.startswith(("vln_bert.", "decoder.")) for name in entries):
        raise InputError(f"{path}: not a fine-tuned agent. If it is a pre-training file, give it as start.pretrained.")
    shapes = Shapes(entries, path)
    design = design_of(shapes)
    if design["kind"] == "hamt" and settings.get("kind", "hamt") == "hamt" and "text_mode" not in settings:
        raise InputError(f"{path}: HAMT's two text modes save the same entries. Give text_mode: updated or static.")
    config, takes = resized(settings, design, path), features_of(shapes, design)
    if features not in (None, takes) and getattr(config, "lift", 0) != takes:
        raise InputError(
            f"{path}: it takes features {takes} wide, and these are {features}. Use the ones it learnt from."
        )
    agent = build_agent(config, tokenizer, features or takes)
    if tokenizer.size > agent.vocabulary or (tokenizer.words and tokenizer.size != agent.vocabulary):
        raise InputError(
            f"{path}: it knows {agent.vocabulary:,} tokens, and the tokenizer has {tokenizer.size:,}. "
            "Use the vocabulary that it was trained with."
        )
    rules = rules_for(config)
    fill(
        agent,
        entries,
        {ours: name for ours in agent.state_dict() if (name := their_name(ours, rules))},
        path,
        unread(config),
    )
    return agent
