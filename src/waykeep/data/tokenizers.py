"""Instructions to token ids, by the rules that each agent's checkpoints were trained with."""

import re
import string
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain, repeat
from pathlib import Path
from typing import Any, Literal

import msgspec
import torch
from torch import Tensor

from waykeep.data.hub import from_hub
from waykeep.errors import InputError
from waykeep.files import read_text
from waykeep.layouts import in_data
from waykeep.settings import Options
from waykeep.world.paths import padded

_RUNS = re.compile(r"(\W+)")
_FIRST_WORDS = ["<PAD>", "<UNK>", "<EOS>"]
PAD, UNK, EOS = range(3)


class TextConfig(Options, kw_only=True):
    tokenizer: str = "words"  # EnvDrop's rules, or a Hugging Face name or folder
    vocabulary: str = ""  # for "words": a file such as train_vocab.txt, else counted from the training episodes
    min_count: int = 5
    length: int = 80
    # "inside" keeps the special tokens at both ends. HAMT keeps the "head" or "tail" of the ids as they fall.
    cut: Literal["inside", "head", "tail"] = "inside"

    def __post_init__(self) -> None:
        if self.length < 3:
            raise ValueError("`length` must be at least 3")


def split_words(text: str) -> list[str]:
    """Split as EnvDrop does: runs of word and non-word characters, with punctuation other than dots taken apart."""
    return list(chain.from_iterable(map(_words_of, _RUNS.split(text))))


@lru_cache(maxsize=100_000)
def _words_of(run: str) -> tuple[str, ...]:
    run = run.strip().lower()
    is_punctuation = not run.strip(string.punctuation)
    return tuple(run) if not run or (is_punctuation and run.strip(".")) else (run,)


class Tokenizer(msgspec.Struct, dict=True):
    """Either a word list or a Hugging Face tokenizer's JSON. It is plain data, so checkpoints carry it."""

    length: int
    cut: str
    words: list[str] = []
    pieces: str = ""

    @classmethod
    def build(cls, config: TextConfig, training_text: Iterable[str] = (), data: Path = Path()) -> "Tokenizer":
        if config.tokenizer != "words":
            pieces = from_hub("AutoTokenizer", config.tokenizer).backend_tokenizer
            pieces.no_padding()
            pieces.no_truncation()
            return cls(config.length, config.cut, pieces=pieces.to_str())
        if config.vocabulary:
            file = in_data(data, config.vocabulary)
            words = [line.strip() for line in read_text(file).strip().split("\n")]
            if words[:3] != _FIRST_WORDS:
                raise InputError(f"{file}: a vocabulary starts with the lines {_FIRST_WORDS}.")
        else:
            counts = Counter[str]()
            for run, times in Counter(chain.from_iterable(map(_RUNS.split, training_text))).items():
                for word in _words_of(run):
                    counts[word] += times
            words = _FIRST_WORDS + [word for word, count in counts.most_common() if count >= config.min_count]
        return cls(config.length, config.cut, words=[*words, "<BOS>"])

    @property
    def size(self) -> int:
        return self._backend.get_vocab_size() if self.pieces else len(self.words)

    @cached_property
    def encode(self) -> Callable[[str], list[int]]:
        """Return the ids of a text. Training meets each instruction many times, so recent ones are remembered."""
        return lru_cache(maxsize=100_000)(self._encode)

    def _encode(self, text: str) -> list[int]:
        if self.pieces:
            ids = self._backend.encode(text).ids
        else:
            ids = [len(self.words) - 1, *map(self._word_ids.get, split_words(text), repeat(UNK)), EOS]
        if len(ids) > self.length and self.cut == "inside":
            return [*ids[: self.length - 1], ids[-1]]
        return ids[-self.length :] if self.cut == "tail" else ids[: self.length]

    @cached_property
    def _word_ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    @cached_property
    def _backend(self) -> Any:
        import tokenizers

        return tokenizers.Tokenizer.from_str(self.pieces)


def token_batch(tokenizer: Tokenizer, texts: Sequence[str], device: torch.device) -> tuple[Tensor, Tensor]:
    """Return token ids [texts, longest] and a mask of the real ones."""
    ids, sizes = (torch.as_tensor(part, device=device) for part in padded([tokenizer.encode(text) for text in texts]))
    return ids, torch.arange(ids.shape[1], device=device) < sizes[:, None]
