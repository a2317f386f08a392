"""A run's speaker and its unlabelled paths."""

from collections.abc import Sequence
from pathlib import Path

import torch
from msgspec import structs

from waykeep import team
from waykeep.data.augmentations import EnvironmentalDropout
from waykeep.data.episodes import Episode, check_episodes
from waykeep.data.readers import read_paths, split_file
from waykeep.data.sources import Shuffled, Source
from waykeep.data.tokenizers import TextConfig, Tokenizer
from waykeep.errors import InputError, refuse_leak, some
from waykeep.experiments.setting import Setting, content_digest
from waykeep.fitting import trained_once
from waykeep.layouts import in_data
from waykeep.seeds import seed_for
from waykeep.speaker.back_translation import BackTranslated
from waykeep.speaker.narrator import Narrator
from waykeep.speaker.network import Speaker
from waykeep.speaker.saving import import_speaker, load_speaker, save_speaker
from waykeep.speaker.training import train_speaker
from waykeep.speaker.unlabelled import Extent, sample_paths
from waykeep.training.config import varied
from waykeep.world.simulator import World


def narrator_for(setting: Setting, episodes: Sequence[Episode]) -> Narrator:
    """Return the config's speaker: the one that it names, or else one that has learnt from these episodes alone."""
    config, world, train = setting.config.speaker, setting.world, setting.config.train
    store = setting.styles
    styles = World(world.graph, store, train.edits) if store else None
    if config.checkpoint:
        return Narrator(_given(setting, styles).to(setting.device), world, styles)
    team.check_batch("speaker.batch", config.batch)
    seed, text = seed_for(config.seed, "speaker"), setting.config.text

    def learn(file: Path, checkpoint: Path) -> None:
        torch.manual_seed(seed)
        words = TextConfig(min_count=text.min_count, length=text.length)
        tokenizer = Tokenizer.build(words, (episode.instruction for episode in episodes))
        speaker = Speaker(config, tokenizer, world.width, styles.width if styles else 0).to(setting.device)
        speaker.scans = sorted({episode.scan for episode in episodes})
        source = varied(Shuffled(episodes, config.batch, seed), structs.replace(train, mirror=False), seed, True)
        train_speaker(Narrator(speaker, world, styles), source, config, checkpoint, train.checkpoint_seconds)
        save_speaker(file, speaker)

    seen = [each.record(name).sha256 for each in filter(None, [setting.store, store]) for name in world.variants]
    how = [config, text.min_count, text.length, train.edits, world.blind]
    file = trained_once("speaker", [how, seen, setting.inputs()["connectivity"], content_digest(episodes)], learn)
    return Narrator(load_speaker(file).to(setting.device), world, styles)


def _given(setting: Setting, styles: World | None) -> Speaker:
    config, file = setting.config, in_data(setting.data, setting.config.speaker.checkpoint)
    if file.suffix == ".safetensors":
        speaker = load_speaker(file)
    elif config.text.vocabulary:
        words = Tokenizer.build(TextConfig(vocabulary=config.text.vocabulary), data=setting.data)
        speaker = import_speaker(file, words, style=config.speaker.style, angle_repeats=config.speaker.angle_repeats)
    else:
        raise InputError(f"{file}: its word ids are fixed. Set text.vocabulary to the released train_vocab.txt.")
    takes, given = (speaker.features, speaker.style_width), (setting.world.width, styles.width if styles else 0)
    if takes != given:
        raise InputError(f"{file}: it takes features and styles {takes} wide, and these are {given}. Check [speaker].")
    refuse_leak(file, speaker.scans, setting.studio.unseen)
    return speaker


def unlabelled_paths(setting: Setting, episodes: Sequence[Episode]) -> list[Episode]:
    """Return the config's paths in the scans of these episodes. Sampled ones are like theirs, and none is labelled."""
    config, graph = setting.config.back_translation, setting.graph
    if not config.paths:
        scans, extent = [episode.scan for episode in episodes], Extent.of(graph, episodes)
        return sample_paths(graph, scans, config.count, extent, setting.config.seed, setting.benchmark.episodes)
    file, own = split_file(setting.data, config.paths), {episode.scan for episode in episodes}
    paths = [episode for episode in read_paths(file) if episode.scan in own]
    if not paths:
        raise InputError(f"{file}: none of its paths is in a scan being learnt ({some(sorted(own))}).")
    check_episodes(graph, paths)
    return paths


def back_translated(setting: Setting, narrator: Narrator, episodes: Sequence[Episode], purpose: str) -> Source:
    config, seed = setting.config, seed_for(setting.config.seed, "back translation", purpose)
    paths, train, own = unlabelled_paths(setting, episodes), config.train, config.back_translation
    if not (own.dropout or train.edits or own.temperature):  # a path always gets the same words, so write them once
        return varied(Shuffled(narrator.describe_all(paths), train.batch, seed), train, seed)
    source = varied(Shuffled(paths, train.batch, seed), train, seed, whole_walks=True)
    if own.dropout:
        source = EnvironmentalDropout(source, own.dropout, setting.world.width, seed)
    return BackTranslated(source, narrator, own.temperature, seed)
