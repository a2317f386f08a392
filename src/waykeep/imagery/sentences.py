"""Sentence embeddings in the manner of sentence-transformers: the mean over tokens, at unit length."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from waykeep.allocator import keep_freed_memory
from waykeep.data.hub import from_hub
from waykeep.errors import InputError
from waykeep.files import cache_entry, replacing, sole_writer
from waykeep.products import frozen

SPREAD = 0.3  # of reduced features; at 1, they drown an agent's angle features early in training
_BATCH = 48


def embed(encoder: str, sentences: Sequence[str]) -> Tensor:
    """Return [sentences, width] embeddings. They are cached, and the model loads only for those that are not."""
    folder = cache_entry("sentences", encoder)
    kept = folder / f"{cache_entry('of', sentences).name}.npy"
    with sole_writer(folder, patient=True):
        if not kept.exists():
            with replacing(kept) as scratch, scratch.open("wb") as file:
                np.save(file, _encode(encoder, sentences).numpy())
    return torch.from_numpy(np.load(kept))


def reduction(reference: Tensor, width: int) -> Callable[[Tensor], Tensor]:
    """Return the projection onto the reference's main axes that leaves it with mean 0 and overall spread 1."""
    if width > min(reference.shape):
        raise InputError(
            f"{len(reference):,} embeddings {reference.shape[1]} wide cannot give {width} dimensions. Ask for fewer."
        )
    mean = reference.mean(0)
    axes = torch.linalg.svd((reference - mean).double(), full_matrices=False).Vh[:width].float()
    axes *= axes.take_along_dim(axes.abs().argmax(1, keepdim=True), 1).sign()  # libraries differ in the sign
    axes /= ((reference - mean) @ axes.T).std()
    return lambda embeddings: (embeddings - mean) @ axes.T


@lru_cache(maxsize=1)
def _load(encoder: str) -> tuple[Any, Any]:
    keep_freed_memory()
    with torch.random.fork_rng([]):  # so that a run draws the same numbers whether or not the cache is warm
        return from_hub("AutoTokenizer", encoder), frozen(from_hub("AutoModel", encoder))


@torch.no_grad()
def _encode(encoder: str, sentences: Sequence[str]) -> Tensor:
    tokenizer, model = _load(encoder)
    embeddings = torch.empty(len(sentences), model.config.hidden_size)
    tokens = tokenizer(list(sentences), truncation=True)["input_ids"] if sentences else []
    by_length = sorted(range(len(tokens)), key=lambda i: len(tokens[i]))  # so that batches need little padding
    for first in range(0, len(tokens), _BATCH):
        rows = by_length[first : first + _BATCH]
        batch = tokenizer.pad({"input_ids": [tokens[row] for row in rows]}, return_tensors="pt")
        embeddings[rows] = F.normalize((model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1))
    return embeddings
