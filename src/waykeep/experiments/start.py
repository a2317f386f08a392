"""The [start] table: the weights that a run begins with."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
import torch

from waykeep.agents.agent import Follower
from waykeep.agents.catalogue import AgentConfig, build_agent
from waykeep.agents.hamt import HamtConfig
from waykeep.agents.importing.checkpoints import load_checkpoint
from waykeep.agents.importing.pretrained import from_pretraining, from_text_encoder
from waykeep.agents.transformer import TransformerConfig
from waykeep.data.tokenizers import TextConfig, Tokenizer
from waykeep.errors import InputError
from waykeep.imagery.sentences import embed, reduction
from waykeep.layouts import in_data
from waykeep.progress import note
from waykeep.settings import Options


class StartConfig(Options, kw_only=True):
    """With none of these, the weights are random."""

    checkpoint: str = ""  # a fine-tuned agent of the original code
    pretrained: str = ""  # an OSCAR, PREVALENT or HAMT pre-training file
    text_encoder: str = ""  # a Hugging Face BERT or XLM-R, whose tokenizer comes with it
    word_encoder: str = ""  # a sentence encoder, whose embedding of each token starts the word table

    run: str = ""  # a finished run to carry on from, as `waykeep learn` sets it

    def __post_init__(self) -> None:
        if sum(map(bool, msgspec.structs.astuple(self))) > 1:
            raise ValueError("a run has one start, so set only one of its keys")

    @property
    def file(self) -> str:
        return self.checkpoint or self.pretrained


def starting_agent(
    start: StartConfig, config: AgentConfig, text: TextConfig, training_text: Iterable[str], features: int, data: Path
) -> Follower:
    file = in_data(data, start.file)
    if start.file and not file.is_file():
        key = "checkpoint" if start.checkpoint else "pretrained"
        raise InputError(f"{file}: no such file. Put it there, or start without it: --set start.{key}=")
    if start.file and text.tokenizer == "words" and not text.vocabulary:
        raise InputError(
            f"{file}: its token ids are fixed, so a vocabulary counted anew would not match them. Set "
            "text.vocabulary to the released train_vocab.txt, or text.tokenizer to the model that it was trained with."
        )
    if start.text_encoder:
        text = msgspec.structs.replace(text, tokenizer=start.text_encoder)
    if isinstance(config, HamtConfig) and not start.file and (config.freeze_text or config.freeze_history):
        note("Frozen parts of HAMT are random. To train them, set agent.freeze_text and freeze_history to false.")
    tokenizer = Tokenizer.build(text, training_text, data)
    if start.checkpoint:
        return load_checkpoint(file, config, tokenizer, features)
    if start.pretrained:
        return from_pretraining(file, config, tokenizer, features)
    if start.text_encoder:
        return from_text_encoder(start.text_encoder, config, tokenizer, features)
    agent = build_agent(config, tokenizer, features)
    if start.word_encoder:
        _seed_words(agent, start.word_encoder)
    return agent


@torch.no_grad()
def _seed_words(agent: Follower, encoder: str) -> None:
    """Start words of like meaning close together, at the scale of the random table."""
    if not agent.tokenizer.words:
        raise InputError('start.word_encoder needs text.tokenizer="words". Unset one of them.')
    table = next(weight for name, weight in agent.named_parameters() if name.endswith(".words.weight"))
    meanings = embed(encoder, agent.tokenizer.words)
    table[: len(meanings)] = reduction(meanings, table.shape[1])(meanings) * table.std()


def check_limits(agent: Follower, steps: int) -> None:
    """Refuse settings that would run off the end of one of the agent's tables in mid-training."""
    config, tokenizer = agent.config, agent.tokenizer
    if tokenizer.size > agent.vocabulary:
        raise InputError(f"The tokenizer has {tokenizer.size:,} ids and the agent {agent.vocabulary:,}. Check [text].")
    if isinstance(config, TransformerConfig) and config.text_depth and tokenizer.length > config.positions:
        raise InputError(
            f"text.length is {tokenizer.length}, but the agent has {config.positions} positions. Lower it."
        )
    if isinstance(config, HamtConfig) and steps > config.history_positions:
        raise InputError(f"train.steps is {steps}, but the agent remembers {config.history_positions}. Lower it.")
