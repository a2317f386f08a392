"""Back translation: the agent also learns from the speaker's instructions for unlabelled paths (EnvEdit §3.2)."""

from dataclasses import replace
from functools import lru_cache

from waykeep.data.batches import Batch
from waykeep.data.sources import Source
from waykeep.seeds import seed_for
from waykeep.settings import Count, Options, Positive, Rate, Weight
from waykeep.speaker.narrator import DECODED_TOGETHER, Narrator


class BackTranslationConfig(Options, kw_only=True):
    updates: Count = 0  # per domain, after train.updates
    first: bool = False  # put them before instead, so that training ends on people's words alone
    people_every: Positive = 1  # people's instructions join only every nth of these updates
    paths: str = ""  # a file such as aug_paths.json; if empty, paths are sampled
    count: Positive = 178_300  # the most to sample, which is as many as EnvDrop's file holds
    imitation: Weight = 0.6  # replaces train.imitation on the speaker's instructions
    dropout: Rate = 0.4  # of the one mask that speaker and agent share
    temperature: Weight = 0.0  # above 0, words are sampled


class BackTranslated:
    """Another source's batches, with instructions written from the very variants and mask that the agent will see.

    Decoding is slow for few rows, so several updates' batches are written at once.
    """

    def __init__(self, source: Source, narrator: Narrator, temperature: float, seed: int) -> None:
        self.source, self.narrator, self.temperature, self.seed = source, narrator, temperature, seed
        self._ahead = max(1, DECODED_TOGETHER // len(source.draw(0, 0)))
        self._written = lru_cache(maxsize=4)(self._write)

    def draw(self, update: int, part: int) -> Batch:
        block, place = divmod(update, self._ahead)
        return self._written(block, part)[place]

    def _write(self, block: int, part: int) -> list[Batch]:
        batches = [self.source.draw(block * self._ahead + place, part) for place in range(self._ahead)]
        seed, size = seed_for(self.seed, "words", block, part), len(batches[0])
        episodes = self.narrator.describe(Batch.join(batches), self.temperature, seed)
        return [replace(batch, episodes=episodes[i * size : (i + 1) * size]) for i, batch in enumerate(batches)]
