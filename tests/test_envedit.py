"""Training on edits, the speaker and back translation."""

from collections import Counter
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch
from in_process import sweeping_here
from makers import AGENTS, QUICK, TINY_EDITS, read, write

import waykeep
from waykeep import InputError
from waykeep.agents.dropout import Dropout, FeatureDropout
from waykeep.continual.catalogue import METHODS
from waykeep.data.augmentations import Edited, Mirrored, swap_sides
from waykeep.data.batches import Batch
from waykeep.data.episodes import check_episodes
from waykeep.data.readers import read_episodes
from waykeep.data.sources import Shuffled
from waykeep.data.tokenizers import TextConfig, Tokenizer
from waykeep.rollout.loop import trace
from waykeep.speaker.narrator import Narrator
from waykeep.speaker.network import Speaker
from waykeep.speaker.training import SpeakerConfig, train_speaker
from waykeep.speaker.unlabelled import Extent, sample_paths
from waykeep.training.learner import Learner
from waykeep.world.features import FeatureStore, Panorama, write_variant
from waykeep.world.simulator import World

MARKS = {"original": 1.0, "a": 2.0, "b": 3.0}
TINY_SPEAKER = {"speaker": TINY_EDITS["speaker"], "back_translation.count": 40}


@pytest.fixture(scope="module")
def marked(houses, tmp_path_factory):
    """A store whose first 16 features say which variant is being seen."""
    folder, table = tmp_path_factory.mktemp("marked"), FeatureStore(houses / "in-sight").table()
    for name, mark in MARKS.items():
        views = np.concatenate([np.full((len(table), 36, 16), mark), table], 2)
        write_variant(
            folder,
            (
                Panorama("", *key, v)
                for key, v in zip(FeatureStore(houses / "in-sight").record().viewpoints, views, strict=True)
            ),
            "",
            {},
            name,
        )
    return folder


def marks(views):
    return views[:, 0, :16].amax(1).tolist()


@pytest.fixture
def seen(monkeypatch):
    """What each row of each training rollout saw at its first step, and what the speaker saw when it wrote."""
    log = {"updates": [], "speaker": [], "evaluation": set()}
    observe, update, read_route = World.observe, Learner.update, Speaker.read
    inside = []

    def spy_observe(self, *arguments):
        observation = observe(self, *arguments)
        if torch.is_grad_enabled() and inside:
            log["updates"][-1].append(observation.views)
        elif not inside and not torch.is_grad_enabled():
            log["evaluation"] |= set(marks(observation.views))
        return observation

    def spy_update(self, *arguments):
        log["updates"].append([])
        inside.append(None)
        try:
            return update(self, *arguments)
        finally:
            inside.pop()

    def spy_read(self, walk, styles=None):
        log["speaker"].append((self.training, walk.observation.views[: len(walk.live)], styles))
        return read_route(self, walk, styles)

    monkeypatch.setattr(World, "observe", spy_observe)
    monkeypatch.setattr(Learner, "update", spy_update)
    monkeypatch.setattr(Speaker, "read", spy_read)
    return log


def run(out, marked, **settings):
    ordinary = {"benchmark.domains": 0, "benchmark.val": ["r2r/val_unseen"], "train.edits": ["a"], "train.dagger": 0}
    return waykeep.run("cvln-houses", out=out, settings=QUICK | ordinary | {"features.path": marked} | settings)


@pytest.mark.parametrize("agent", ["envdrop", "scout", "oscar", "hamt-updated"])
def test_half_of_each_batch_is_edited_and_evaluation_is_not(agent, marked, seen, tmp_path):
    run(tmp_path, marked, agent=AGENTS[agent], **{"train.edits": ["a", "b"], "agent.width": 32})
    assert [marks(views[0][:4]) for views in seen["updates"]] == [[1, 2, 1, 3]] * 3
    assert seen["evaluation"] == {1}


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_and_replays_on_edits(method, marked, seen, tmp_path):
    run(tmp_path, marked, method=method, **{"benchmark.domains": 2, "benchmark.val": []})
    rows = {"randr": 8, "perpr": 8, "perpr-rev": 8, "keep": 8, "esr": 12}.get(method, 4)
    assert all(marks(views[:rows]) == [1, 2] * (rows // 2) for views in seen["updates"][-1])
    assert len(seen["updates"][-1]) == 1 + (method == "agem")


def test_curricula_take_the_variants_in_turn(marked, seen, tmp_path):
    run(tmp_path, marked, **{"train.edits": ["b", "a", "original"], "train.mix": "stages", "train.updates": 6})
    assert [set(marks(views[0])) for views in seen["updates"]] == [{3}, {3}, {2}, {2}, {1}, {1}]


def test_mixing_by_step_switches_within_a_walk(marked, world, episodes):
    batch = Edited(Shuffled(episodes, 200, 0), ["a"], "step", 12, 1, 0).draw(0, 0)
    walk = trace(World(world.graph, FeatureStore(marked), ["a"]), batch, 12)
    edited = torch.tensor(marks(walk.observation.views)) == 2
    assert torch.equal(edited, batch.edited_at.T[: walk.live.shape[1]][walk.live.T])
    assert 0.45 < edited.float().mean() < 0.55
    assert 0.4 < (batch.edited_at[:, 0] != batch.edited_at[:, 1]).float().mean() < 0.6


def test_batches_of_one_are_edited_half_the_time(episodes):
    source = Edited(Shuffled(episodes, 1, 0), ["a"], "episode", 12, 1, 0)
    assert [source.draw(update, 0).variants for update in range(4)] == [("original",), ("a",)] * 2


def test_edits_and_one_mask_reach_speaker_and_agent_in_back_translation(marked, seen, tmp_path, monkeypatch):
    dropping = []
    monkeypatch.setattr(
        FeatureDropout, "forward", lambda self, x: dropping.append(self.training) or Dropout.forward(self, x)
    )
    styled = {"speaker.style": "panorama", "speaker.styles": marked, "back_translation.updates": 2, "train.updates": 1}
    results = run(tmp_path, marked, **TINY_SPEAKER, **styled)

    learning = [(marks(views), marks(styles)) for training, views, styles in seen["speaker"] if training]
    assert learning == [([1, 2, 1, 2], [1, 2, 1, 2])] * 3
    assert [len(rollouts) for rollouts in seen["updates"]] == [1, 2, 2]
    _, spoken_views, spoken_styles = seen["speaker"][-1]
    for update, (human, translated) in enumerate(seen["updates"][1:], 1):
        assert marks(human[:4]) == [1, 2, 1, 2]
        assert marks(translated[:4]) == pytest.approx([1 / 0.6, 2 / 0.6] * 2)
        assert torch.equal(translated[:4], spoken_views[4 * update : 4 * update + 4])
        assert len((translated[..., :16] == 0).flatten(0, 1).unique(dim=0)) == 1  # one mask for every view and step
        assert (translated[..., :16] == 0).any()
    assert marks(spoken_styles[:4]) == [1, 2, 1, 2]
    assert set(results.bleu) == {"val_unseen"}
    assert dropping.count(True) == 2 * (3 + 3)  # the speaker's training and the human batches, but not the masked ones


def test_an_edit_that_lacks_a_training_viewpoint_is_refused(marked, houses, tmp_path):
    write_variant(tmp_path / "few", [Panorama("", "house000", "v000", np.random.rand(36, 48))], "", {})
    with pytest.raises(InputError, match="variant c: no features for house000/v001"):
        run(tmp_path / "run", marked, **{"train.edits": ["c"], "edits.c": {"kind": "file", "path": tmp_path / "few"}})
    with pytest.raises(InputError, match="No edit or variant is named sty"):
        run(tmp_path / "run", marked, **{"train.edits": ["sty"]})


def test_mirroring_swaps_words_and_headings_together(world, episodes):
    assert swap_sides("Turn Left, keep right-hand, and stop right by the bright lefty.") == (
        "Turn right, keep left-hand, and stop right by the bright lefty."
    )
    told = [
        msgspec.structs.replace(e, instruction="left", language=["en-IN", "hi-IN"][i % 2])
        for i, e in enumerate(episodes)
    ]
    batch = Mirrored(Shuffled(told, 64, 0), 0).draw(0, 0)
    kinds = Counter(
        (e.language, e.instruction, side) for e, side in zip(batch.episodes, batch.sides.tolist(), strict=True)
    )
    assert set(kinds) == {("en-IN", "left", 1), ("en-IN", "right", -1), ("hi-IN", "left", 1)}
    plain, flipped = (trace(world, replace(batch, sides=sides), 12).observation for sides in (None, -torch.ones(64)))
    for name in "view_angles", "candidate_angles", "own_angle":
        assert torch.equal(getattr(flipped, name), getattr(plain, name) * torch.tensor([-1, 1, 1, 1]))


def test_the_speaker_learns_to_name_what_it_passes(world, episodes, tmp_path):
    few = episodes[:48:3]
    config = SpeakerConfig(
        width=32, word_width=16, angle_repeats=1, dropout=0, feature_dropout=0, updates=250, learning_rate=1e-2
    )
    narrator = Narrator(
        Speaker(config, Tokenizer.build(TextConfig(min_count=1), [e.instruction for e in few]), world.width), world
    )
    assert narrator.bleu(few) < 5
    train_speaker(narrator, Shuffled(few, 16, 0), config, tmp_path / "checkpoint")
    assert narrator.bleu(few) > 80
    assert narrator.describe(Batch.of(few))[:3] == tuple(narrator.describe(Batch.of([e]))[0] for e in few[:3])
    assert (
        narrator.describe(Batch.of(few), 2.0, 1)
        == narrator.describe(Batch.of(few), 2.0, 1)
        != narrator.describe(Batch.of(few), 2.0, 2)
    )


def test_the_style_of_eq_3_is_the_mean_of_36_views(world, episodes):
    speaker = Speaker(SpeakerConfig(style="panorama", width=8), Tokenizer.build(TextConfig()), world.width, 5).eval()
    styles = torch.randn(2, 36, 5)
    route = speaker.read(trace(world, Batch.of(episodes[:2]), 12), styles)
    torch.testing.assert_close(
        (route.hidden, route.cell), (speaker.style_hidden(styles.mean(1)), speaker.style_cell(styles.mean(1)))
    )


def test_sampled_paths_are_shortest_fresh_and_in_the_given_scans(data, real_graph):
    labelled = [e for e in read_episodes(data / "R2R/R2R_train.json") if e.scan < "2"]
    assert Extent.of(real_graph, labelled)[:2] == (4, 6)
    sampled = sample_paths(real_graph, [e.scan for e in labelled], 900, Extent(), 0, labelled)
    check_episodes(real_graph, sampled)
    paths = Batch.of(sampled).paths(real_graph)
    torch.testing.assert_close(paths.metres(real_graph), real_graph.distance(paths.nodes[:, 0], paths.nodes[:, -1]))
    assert (set(paths.sizes.tolist()), len({e.path for e in sampled})) == ({5, 6, 7}, 900)
    assert {e.scan for e in sampled} == {e.scan for e in labelled}
    assert not {e.path for e in sampled} & {e.path for e in labelled}


def test_given_paths_are_described_and_exported_as_r2r(command, houses, tmp_path):
    records = [
        {key: r[key] for key in ("path_id", "scan", "path", "heading")} for r in read(houses / "R2R/R2R_train.json")[:5]
    ]
    held_out = read(houses / "R2R/R2R_val_unseen.json")[0]
    write(tmp_path / "aug_paths.json", [*records, held_out])
    changes = [
        "benchmark.houses=3",
        "benchmark.domains=0",
        "speaker={updates=2,width=8}",
        "back_translation.paths=aug_paths.json",
    ]
    done = command("speak", "cvln-houses", "--out", "spoken.json", *(f"--set={change}" for change in changes))
    assert done.returncode == 0, done.stderr
    assert [list(e.path) for e in read_episodes(tmp_path / "spoken.json")] == [record["path"] for record in records]


@sweeping_here()
def test_a_sweep_gives_the_papers_tables(houses, tmp_path, monkeypatch):
    (tmp_path / "paper.toml").write_text(
        """
        extends = "envedit-houses"
        [[sweep]]
        train.edits = [[], ["st"], ["st-scan"], ["is1"], ["is1-m"], ["is1-m2"]]
        [[sweep]]
        train.edits = [["st", "original"]]
        train.mix = "stages"
        [[sweep]]
        train.edits = [["st"]]
        back_translation.updates = 1
        speaker.style = ["none", "panorama"]
        """
    )
    few = write(tmp_path / "val_unseen.json", read(houses / "R2R/R2R_val_unseen.json")[::20])
    small = TINY_EDITS | {"back_translation.count": 9, "benchmark.val": [str(few)]}
    swept = waykeep.sweep(tmp_path / "paper.toml", out=tmp_path, settings=small)
    assert (swept.failed, len(swept.finished)) == ({}, 10)
    monkeypatch.setattr("waykeep.reports.strips.MOST_PICTURES", 1)
    waykeep.report(tmp_path)
    rows = {
        file.stem: [line.split(",")[0] for line in file.read_text().splitlines()[1:]]
        for file in tmp_path.glob("tables/*.csv")
    }
    assert rows["edits"] == ["No edit", "E_st", "E_is1", "E_is1-m"]
    assert rows["style-scope"] == ["No edit", "E_st", "E_st-scan"]
    assert rows["speakers"] == ["No edit", "E_st", "E_st + BT", "E_st + BTS"]
    assert rows["ensembles"] == [*rows["edits"], "Ensemble of E_st; E_is1; E_is1-m"]
    assert rows["curricula"] == ["No edit", "E_st", "E_st then E_o"]
    assert rows["masked"] == ["No edit", "E_is1-m", "E_is1-m2"]
    assert rows["scans"] == [f"house100{number}" for number in range(4)]
    plan = read(tmp_path / "sweep.json")["runs"]
    plain = {tuple(run["edits"]): tmp_path / name for name, run in plan.items() if not run["speaker"]}
    members = [plain[name,] for name in ("st", "is1", "is1-m")]
    assert waykeep.predict(members, "val_unseen") == read(
        next(tmp_path.glob("ensemble*/seed0/predictions/val_unseen.json"))
    )


@pytest.mark.parametrize(("first", "expected"), [(False, [False, True, True]), (True, [True, True, False])])
def test_back_translation_comes_after_or_before_the_other_updates(first, expected, marked, tmp_path):
    own = {"back_translation": {"updates": 2, "first": first, "dropout": 0}, "train.updates": 1, "train.edits": []}
    run(tmp_path, marked, **TINY_SPEAKER, **own)
    assert ["speaker.imitation" in line for line in (tmp_path / "log.jsonl").read_text().splitlines()] == expected


def test_people_can_join_only_some_updates_of_back_translation(marked, tmp_path):
    own = {"updates": 4, "first": True, "dropout": 0, "people_every": 3}
    run(tmp_path, marked, **TINY_SPEAKER, **{"back_translation": own, "train.updates": 2, "train.edits": []})
    lines = (tmp_path / "log.jsonl").read_text().splitlines()
    assert ['"imitation"' in line for line in lines] == [True, False, False, True, True, True]
