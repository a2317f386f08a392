"""A speaker in a world: its loss on people's instructions, its own instructions, and their BLEU."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from msgspec import structs
from torch import Tensor
from torch.nn import functional as F

from waykeep.data.batches import Batch
from waykeep.data.episodes import Episode
from waykeep.data.tokenizers import split_words, token_batch
from waykeep.progress import track
from waykeep.rollout.loop import start_pose, trace
from waykeep.speaker.network import Route, Speaker
from waykeep.world.simulator import World

DECODED_TOGETHER = 256


@dataclass(frozen=True)
class Narrator:
    speaker: Speaker
    world: World
    styles: World | None = None  # the same graph and variants, with each view's style vector for its features

    def route(self, batch: Batch) -> Route:
        walk, styles = trace(self.world, batch, max(len(episode.path) for episode in batch.episodes)), None
        if self.styles:
            variant = walk.action.new_tensor([self.styles.variants.index(name) for name in batch.variants])
            styles = self.styles.observe(start_pose(self.world.graph, batch), variant).views
        return self.speaker.read(walk, styles)

    def predictions(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the logits for each token of the batch's instructions, given those before it, and those tokens."""
        instructions = [episode.instruction for episode in batch.episodes]
        ids, real = token_batch(self.speaker.tokenizer, instructions, self.world.graph.device)
        wanted = real[:, 1:]
        return self.speaker.logits(self.route(batch), ids[:, :-1], wanted), ids[:, 1:][wanted]

    def loss(self, batch: Batch) -> tuple[Tensor, int]:
        """Return the summed cross-entropy, and over how many tokens."""
        logits, tokens = self.predictions(batch)
        return F.cross_entropy(logits, tokens, reduction="sum"), len(tokens)

    @torch.no_grad()
    def describe(self, batch: Batch, temperature: float = 0.0, seed: int = 0) -> tuple[Episode, ...]:
        """Return the batch's episodes with the speaker's instructions, written from what each row sees."""
        generator = torch.Generator(self.world.graph.device).manual_seed(seed)
        texts = self.speaker.eval().write(self.route(batch), temperature, generator)
        return tuple(structs.replace(e, instruction=text) for e, text in zip(batch.episodes, texts, strict=True))

    def describe_all(self, episodes: Sequence[Episode], temperature: float = 0.0) -> list[Episode]:
        return [
            episode
            for first in track(range(0, len(episodes), DECODED_TOGETHER), "Writing instructions")
            for episode in self.describe(Batch.of(episodes[first : first + DECODED_TOGETHER]), temperature, first)
        ]

    def bleu(self, episodes: Sequence[Episode]) -> float:
        """Return corpus BLEU-4, from 0 to 100, of one instruction for each path against all of that path's own."""
        from sacrebleu.metrics.bleu import BLEU

        by_path: dict[str, list[Episode]] = defaultdict(list)
        for episode in episodes:
            by_path[episode.group].append(episode)
        written = [episode.instruction for episode in self.describe_all([same[0] for same in by_path.values()])]
        texts = [[" ".join(split_words(episode.instruction)) for episode in same] for same in by_path.values()]
        # Repeating a reference changes nothing, and gives every path as many.
        references = [[own[index % len(own)] for own in texts] for index in range(max(map(len, texts)))]
        return BLEU(tokenize="none", force=True).corpus_score(written, references).score
