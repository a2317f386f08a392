"""What a run folder says of its run. Experiments write these records and reports read them."""

from typing import Any

import msgspec
import numpy as np

FORMAT = 1
Scores = dict[str, float]


class Identity(msgspec.Struct, frozen=True):
    """Which run this is. It follows from the config alone, so a sweep can name runs that never started."""

    preset: str
    method: str
    seed: int
    settings: dict[str, Any]  # those changed from the preset, besides method and seed
    benchmark: str
    benchmark_key: str  # equal for runs that can share a table
    design_key: str  # equal for runs that differ only in their seed
    description: str  # of the agent and features
    synthetic: bool
    # What EnvEdit's tables tell runs apart by.
    edits: tuple[str, ...] = ()
    mix: str = "episode"
    speaker: str = ""  # with back translation, "plain" or "style"
    members: tuple[tuple[str, ...], ...] = ()  # of an ensemble: the edits of each


class Provenance(msgspec.Struct):
    """run.json"""

    format: int
    identity: Identity
    versions: dict[str, str]
    inputs: dict[str, str]  # SHA-256 of each
    checkpoint_rule: str = "last"


class Results(msgspec.Struct, kw_only=True):
    """results.json"""

    format: int = FORMAT
    splits: dict[str, Scores | None] = {}  # means over episodes; null for a split without goals
    seconds: float = 0.0  # spent learning, evaluation aside
    decisions: int = 0  # steps walked with gradients

    bleu: Scores = {}  # the speaker's on each split, with back translation
    # The rest is for continual runs.
    headline: str = "sr"
    average: Scores = {}  # means over domains of the last row (CVLN Eq. 3)
    measures: dict[str, dict[str, float | None]] = {}  # by metric
    domains: list[str] = []  # in the order learnt
    untrained: list[Scores | None] = []
    matrix: list[list[Scores | None]] = []  # [stage][domain]; null beyond the next domain
    added: int = 0  # 1 if the last domain was a building added to a finished run
    memory_size: int = 0
    memory_bytes: int = 0
    selection: Scores = {}  # with several agents: how often the domain's own was chosen, and the scores if it always is

    def table(self, metric: str) -> tuple[np.ndarray, np.ndarray]:
        """Return one metric's matrix and untrained row, with NaN where it was not measured."""
        rows = np.array([[cell[metric] if cell else np.nan for cell in row] for row in [self.untrained, *self.matrix]])
        return rows[1:], rows[0]


class EpisodeScores(msgspec.Struct):
    """scores/<split>.json: one entry in each list for each episode."""

    ids: list[str]
    groups: list[str]
    scans: list[str]
    domains: list[str]
    scores: dict[str, list[float]]


class Plan(msgspec.Struct):
    """sweep.json"""

    format: int
    runs: dict[str, Identity]  # by folder, relative to the sweep's
