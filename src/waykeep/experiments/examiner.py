"""Evaluating a run as it goes, and writing its predictions, scores and results at the end."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from waykeep import team
from waykeep.agents.catalogue import save_agents
from waykeep.continual.measures import measures
from waykeep.continual.method import Method
from waykeep.data.domains import Domain
from waykeep.data.episodes import Episode
from waykeep.evaluation.evaluate import Evaluation, evaluate
from waykeep.evaluation.journal import Journal, Sights
from waykeep.evaluation.journaling import journal
from waykeep.evaluation.metrics import mean_scores, why_unscored
from waykeep.evaluation.results import EpisodeScores, Results, Scores
from waykeep.evaluation.submissions import submission_suffix, write_submission
from waykeep.evaluation.trials import Trials
from waykeep.experiments.folder import RunFolder
from waykeep.experiments.setting import Setting
from waykeep.files import write_json
from waykeep.layouts import in_data
from waykeep.progress import note


class Examiner:
    def __init__(self, setting: Setting, method: Method, folder: RunFolder) -> None:
        self.setting, self.benchmark, self.method, self.folder = setting, setting.benchmark, method, folder
        self.spl_length, self.headline = setting.config.benchmark.spl_length, setting.benchmark.headline
        self.labelled = {name: split for name, split in self.benchmark.splits.items() if not why_unscored(split)}
        self._trials = Trials(setting.world, setting.config.train.steps)

    def row(self, count: int, just_learnt: Sequence[Domain] = ()) -> list[Scores | None]:
        """Return the scores on the first `count` domains, and None for the rest. Keep the walks in `just_learnt`."""
        domains = self.benchmark.domains[:count]
        evaluation = self._evaluate([episode for domain in domains for episode in domain.val])
        if team.leads():
            walks = dict(zip((episode.id for episode in evaluation.episodes), evaluation.walks, strict=True))
            for domain in just_learnt:
                own = journal(evaluation.graph, domain.val, [walks[episode.id] for episode in domain.val])
                write_json(self.folder.walks(f"when-learnt/{domains.index(domain):03d}"), Journal(walks=own.walks))
        return [*self._by_domain(evaluation, domains), *[None] * (len(self.benchmark.domains) - len(domains))]

    def summary(self, row: Sequence[Scores | None]) -> str:
        return f"{self.headline.upper()} {_average(row)[self.headline]:.1f} over the domains learnt so far"

    def current_scores(self) -> dict[str, Scores]:
        return {
            name: mean_scores(self._evaluate(split).scores(self.spl_length)) for name, split in self.labelled.items()
        }

    def conclude(self, results: Results) -> Results:
        """Write the agent, predictions and scores. results.json comes last, and marks the run as finished."""
        scans = sorted(scan for domain in self.benchmark.domains for scan in domain.scans)
        save_agents(self.folder.agent, self.method.deploy(), scans)
        results.headline, results.decisions = self.headline, self.method.learner.decisions
        for name, episodes in self.benchmark.splits.items():
            evaluation = self._evaluate(episodes)
            results.splits[name] = record_split(self.setting, self.folder, name, evaluation)
            if self.setting.config.benchmark.continual:
                self._summarise_stream(results, evaluation)
        if team.leads():
            write_json(self.folder.results, results, indent=1)
        return results

    def _summarise_stream(self, results: Results, evaluation: Evaluation) -> None:
        domains = self.benchmark.domains
        results.domains, results.average = [domain.name for domain in domains], _average(results.matrix[-1])
        results.measures = {metric: measures(*results.table(metric), metric) for metric in ("sr", "spl", "ne", "gp")}
        results.memory_size, results.memory_bytes = self.method.memory.capacity, self.method.bytes()
        if len(evaluation.trials) == len(domains) > 1:
            own = [index for index, domain in enumerate(domains) for _ in domain.val]
            accuracy = 100 * fmean(chosen == true for chosen, true in zip(evaluation.chosen, own, strict=True))
            if_told = _average(self._by_domain(replace(evaluation, chosen=own), domains))
            results.selection = {"accuracy": accuracy} | if_told

    def _evaluate(self, episodes: Sequence[Episode]) -> Evaluation:
        learner, agents = self.method.learner, self.method.deploy()
        with learner.precision():
            if len(agents) > 1:
                return self._trials.evaluate(agents, episodes)
            return evaluate(agents, learner.world, episodes, learner.config.steps)

    def _by_domain(self, evaluation: Evaluation, domains: Sequence[Domain]) -> list[Scores]:
        ends = np.cumsum([len(domain.val) for domain in domains])
        parts = {name: np.split(values, ends) for name, values in evaluation.scores(self.spl_length).items()}
        return [mean_scores({name: part[index] for name, part in parts.items()}) for index in range(len(domains))]


def record_split(setting: Setting, folder: RunFolder, name: str, evaluation: Evaluation) -> Scores | None:
    """Write one split's predictions, walks and scores, and return its mean scores if it has goals."""
    episodes, reason = evaluation.episodes, why_unscored(evaluation.episodes)
    scores = None if reason else evaluation.scores(setting.config.benchmark.spl_length)
    if team.leads():
        owners = [domain.name for domain in setting.benchmark.domains for _ in domain.val]
        write_submission(folder.path / "predictions" / (name + submission_suffix(episodes)), evaluation.submission())
        walks = journal(evaluation.graph, episodes, evaluation.walks, owners)
        walks.sights = _sights(setting)
        write_json(folder.walks(name), walks)
        if scores:
            ids, groups, scans = ([getattr(episode, key) for episode in episodes] for key in ("id", "group", "scan"))
            columns = {metric: values.tolist() for metric, values in scores.items()}
            each = EpisodeScores(ids, groups, scans, owners or [name] * len(ids), columns)
            write_json(folder.path / "scores" / f"{name}.json", each)
    if reason:
        note(reason)
    return mean_scores(scores) if scores else None


def _sights(setting: Setting) -> Sights:
    buildings, images = [str(building.resolve()) for building in setting.buildings], setting.config.features.images
    if setting.config.benchmark.houses:
        return Sights(houses=True, buildings=buildings)
    return Sights(
        str(setting.data.resolve()), images and str(in_data(setting.data, images).resolve()), False, buildings
    )


def _average(row: Sequence[Scores | None]) -> Scores:
    cells = [cell for cell in row if cell]
    return {name: (sum if name == "episodes" else fmean)(cell[name] for cell in cells) for name in cells[0]}
