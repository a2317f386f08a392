"""Taking a method through its curriculum, with checkpoints. An ordinary run is a curriculum of one domain."""

import time
from collections.abc import Sequence
from functools import partial

import msgspec

from waykeep import team
from waykeep.continual.method import Method
from waykeep.data.domains import Domain
from waykeep.data.episodes import Episode
from waykeep.data.sources import DialoguePaths, Source, draw_dialogue_paths
from waykeep.evaluation.results import Results
from waykeep.experiments.examiner import Examiner
from waykeep.experiments.folder import RunFolder
from waykeep.experiments.log import Log
from waykeep.experiments.narration import back_translated, narrator_for
from waykeep.experiments.setting import Setting
from waykeep.layouts import in_data
from waykeep.progress import note, track
from waykeep.seeds import stream
from waykeep.speaker.saving import save_speaker
from waykeep.states import load_state, save_state
from waykeep.training.learner import Losses


class Course:
    def __init__(self, setting: Setting, method: Method, folder: RunFolder) -> None:
        self.setting, self.config, self.method, self.folder = setting, setting.config, method, folder
        self.learner, self.examiner = method.learner, Examiner(setting, method, folder)
        self.results, self.log = Results(), Log(folder, setting.config.train.tensorboard)
        self.stage = 0  # how many are finished
        self.inherited = (0, 0)  # the domains and updates of the run that this one carries on from
        self._saved_at = time.monotonic()

    def complete(self) -> Results:
        """Carry on from the last checkpoint, if there is one, to the end."""
        continual, domains = self.config.benchmark.continual, self.setting.benchmark.domains
        if team.agreed(self.folder.checkpoint.exists()):
            self._resume(self.folder)
            note(f"Resuming {self.folder.path} after update {self.learner.updates:,}")
        elif self.config.start.run:
            self._inherit(RunFolder(in_data(self.setting.data, self.config.start.run)))
        elif continual:
            self.results.untrained = self.examiner.row(len(domains))
        original = len(domains) - len(self.config.benchmark.buildings)
        stages = [*self.method.stages(domains[:original]), *([domain] for domain in domains[original:])]
        self.learner.span = range(self.inherited[1], self._updates_after(len(domains)))
        while self.stage < len(stages):
            stage, learnt = stages[self.stage], sum(map(len, stages[: self.stage + 1]))
            name = f"Domain {learnt} of {len(domains)}" if len(stages) > 1 else "Training"
            self._learn(stage, range(self._updates_after(learnt - len(stage)), self._updates_after(learnt)), name)
            if continual:
                self.results.matrix.append(self.examiner.row(learnt + 1, stage))  # the next, for forward transfer
                note(f"{name}: {self.examiner.summary(self.results.matrix[-1][:learnt])}")
            self.stage += 1
            self._save()
        self.log.close()
        return self.examiner.conclude(self.results)

    def _updates_after(self, domains: int) -> int:
        each = self.config.train.updates + self.config.back_translation.updates
        return self.inherited[1] + (domains - self.inherited[0]) * each

    def _learn(self, stage: Sequence[Domain], updates: range, name: str) -> None:
        learner, method, train = self.learner, self.method, self.config.train
        episodes = [episode for domain in stage for episode in domain.train]
        source = learner.source(episodes, f"stage {self.stage}", self.setting.benchmark.extra)
        if train.dialogue_paths:
            source = DialoguePaths(source, learner.world.graph, self.config.seed)
        plain = len(stage) * train.updates
        translating = updates[: len(updates) - plain] if self.config.back_translation.first else updates[plain:]
        spoken = self._spoken(episodes) if translating else None  # now, so that a mistake costs no training
        if learner.updates == updates.start:
            method.begin_domain()
            if train.reset_optimizer:
                learner.optimizer.reset()
        for update in track(range(learner.updates, updates.stop), name):
            if update in translating[:1]:
                learner.optimizer.reset()
            self._update(source, spoken if update in translating else None)
        if self.config.benchmark.continual:
            started = time.monotonic()
            self._end_domain(episodes)
            self.results.seconds += time.monotonic() - started

    def _spoken(self, episodes: Sequence[Episode]) -> Source:
        narrator = narrator_for(self.setting, episodes)
        if not self.config.benchmark.continual:
            save_speaker(self.folder.speaker, narrator.speaker)
            self.results.bleu = {name: narrator.bleu(split) for name, split in self.examiner.labelled.items()}
        return back_translated(self.setting, narrator, episodes, f"stage {self.stage}")

    def _losses(self, source: Source, spoken: Source | None) -> Losses:
        learner, own = self.learner, self.config.back_translation
        lessons = {} if spoken and learner.updates % own.people_every else learner.lessons(source)
        if spoken:
            lessons |= learner.lessons(spoken, "speaker.", imitation=own.imitation)
        return self.method.losses(lessons)

    def _update(self, source: Source, spoken: Source | None) -> None:
        train, started = self.config.train, time.monotonic()
        losses = self.learner.update(partial(self._losses, source, spoken), self.method.redirect)
        self.results.seconds += time.monotonic() - started
        due = train.evaluate_every and self.learner.updates % train.evaluate_every == 0
        self.log.add(self.learner.updates, self.stage, losses, self.examiner.current_scores() if due else {})
        if time.monotonic() - self._saved_at >= train.checkpoint_seconds:
            self._save()

    def _end_domain(self, episodes: Sequence[Episode]) -> None:
        learner = self.learner
        if self.config.train.dialogue_paths:  # a memory keeps one drawn path with each episode
            episodes = draw_dialogue_paths(
                episodes, learner.world.graph, stream(learner.seed, "kept paths", self.stage)
            )
        with team.alone():  # each process does the same, so that their memories agree
            learner.reseed("end of domain")
            self.method.end_domain(episodes)

    def _save(self) -> None:
        progress = {"stage": self.stage, "inherited": self.inherited, "logged": self.log.flush()}
        parts = {"learner": self.learner.state_dict(), "method": self.method.state_dict()}
        save_state(self.folder.checkpoint, progress | parts | {"results": msgspec.to_builtins(self.results)})
        self._saved_at = time.monotonic()

    def _resume(self, folder: RunFolder) -> None:
        state = load_state(folder.checkpoint)
        self.method.load_state_dict(state["method"])
        self.learner.load_state_dict(state["learner"])
        self.stage, self.inherited = state["stage"], tuple(state.get("inherited", self.inherited))
        self.results = msgspec.convert(state["results"], Results)
        self.log.rewind(state["logged"], self.learner.updates)

    def _inherit(self, earlier: RunFolder) -> None:
        """Take over a finished run's weights, optimiser and memory, and score it on the one domain that is new."""
        self._resume(earlier)
        self.log.rewind(0, 0)
        *known, _ = self.setting.benchmark.domains
        if not self.results.matrix:  # an ordinary run, which has not yet taken leave of its episodes
            self._end_domain(known[0].train)
        self.inherited = len(known), self.learner.updates
        self.results.matrix = [
            *([*row, None] for row in self.results.matrix[:-1]),
            self.examiner.row(len(known) + 1, known),
        ]
        self.results.untrained = [*(self.results.untrained or [None]), None]
        self.results.added = 1
