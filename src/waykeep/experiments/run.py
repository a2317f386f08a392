"""`waykeep run`: from a config to a finished run folder."""

from pathlib import Path

import msgspec
import torch

from waykeep import team
from waykeep.agents.agent import Follower
from waykeep.agents.catalogue import agent_like
from waykeep.continual.catalogue import METHODS
from waykeep.continual.method import Method
from waykeep.data.domains import write_manifest
from waykeep.evaluation.results import Results
from waykeep.experiments.config import Settings, load_config
from waykeep.experiments.course import Course
from waykeep.experiments.folder import RunFolder
from waykeep.experiments.identity import default_folder, identify
from waykeep.experiments.machine import wants_bfloat16
from waykeep.experiments.setting import Setting
from waykeep.experiments.start import check_limits, starting_agent
from waykeep.files import PathLike
from waykeep.layouts import in_data
from waykeep.progress import note
from waykeep.seeds import seed_for
from waykeep.training.learner import Learner


def run(
    preset: PathLike, data: PathLike | None = None, out: PathLike | None = None, settings: Settings | None = None
) -> Results:
    """Train and evaluate a preset or TOML file. The same call resumes a broken run and returns a finished one."""
    settings = settings or {}
    config = load_config(preset, settings)
    folder = RunFolder(Path(out) if out else default_folder(preset, settings))
    if folder.provenance.exists():
        folder.check_same(config)  # before any features are built for it
    setting = Setting(config, data)
    team.check_batch("train.batch", config.train.batch)
    agent, inputs = first_agent(setting), setting.inputs()
    with team.sole_writer(folder.path):
        if team.leads():
            folder.claim(config, identify(preset, settings, config), inputs)
        if team.agreed(folder.results.exists()):
            note(f"{folder.path} is already finished.")
            return folder.read_results()
        if config.benchmark.continual and team.leads():
            write_manifest(folder.domains, setting.benchmark.domains)
        results = Course(setting, method_for(setting, agent), folder).complete()
        note(f"Finished: {folder.path}")
        return results


def first_agent(setting: Setting) -> Follower:
    config, width = setting.config, setting.world.width
    torch.manual_seed(seed_for(config.seed, "weights"))
    if config.start.run:
        agent = agent_like(RunFolder(in_data(setting.data, config.start.run)).agent)
    else:
        text = (episode.instruction for episode in sorted(setting.benchmark.train, key=lambda episode: episode.id))
        agent = starting_agent(config.start, config.agent, config.text, text, width, setting.data)
    check_limits(agent, config.train.steps)
    return agent.to(setting.device)


def method_for(setting: Setting, agent: Follower) -> Method:
    config, kind = setting.config, METHODS[setting.config.method]
    learner = Learner(agent, setting.world, config.train, config.seed, wants_bfloat16(config.precision, agent))
    size = config.memory.size
    if size == "share":
        size = round(config.memory.share * len(setting.benchmark.train))
    return kind(learner, msgspec.convert(config.options, kind.options_type), size)
