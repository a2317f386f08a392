"""`waykeep speak`: a speaker's instructions for unlabelled paths, as an R2R file."""

from pathlib import Path

from waykeep import team
from waykeep.evaluation.metrics import why_unscored
from waykeep.experiments.config import Settings, load_config
from waykeep.experiments.folder import RunFolder
from waykeep.experiments.narration import narrator_for, unlabelled_paths
from waykeep.experiments.setting import Setting
from waykeep.files import PathLike
from waykeep.speaker.unlabelled import write_r2r

FIRST_PATH_ID = 10_000_000  # clear of R2R's and PREVALENT's, so that the files can be used together


def speak(
    preset: PathLike, out: PathLike, data: PathLike | None = None, settings: Settings | None = None
) -> dict[str, float]:
    """Describe the paths of [back_translation] with the speaker of a preset, file or run, and return its BLEU.

    The speaker is trained first unless the run or the cache has it.
    """
    run, own = RunFolder(Path(preset)), {}
    if run.provenance.exists():
        preset, own = run.config, {"speaker.checkpoint": str(run.speaker.resolve())} if run.speaker.exists() else {}
    setting = Setting(load_config(preset, own | dict(settings or {})), data)
    benchmark = setting.benchmark
    narrator = narrator_for(setting, benchmark.train)
    paths = unlabelled_paths(setting, benchmark.train)
    described = narrator.describe_all(paths, setting.config.back_translation.temperature)
    if team.leads():
        write_r2r(Path(out), setting.graph, described, FIRST_PATH_ID)
    return {name: narrator.bleu(split) for name, split in benchmark.splits.items() if not why_unscored(split)}
