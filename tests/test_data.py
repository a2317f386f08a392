import json
from collections import Counter

import msgspec
import numpy as np
import pytest
from makers import as_ndh, as_rxr, line_episode, line_scan, write

from waykeep.data import domains
from waykeep.data.augmentations import EnvironmentalDropout
from waykeep.data.episodes import check_episodes
from waykeep.data.readers import read_episodes
from waykeep.data.sources import Alternating, Shuffled, draw_dialogue_paths
from waykeep.data.tokenizers import TextConfig, Tokenizer, split_words
from waykeep.errors import InputError
from waykeep.world.graph import Graph

R2R = {"path_id": 7, "scan": "line", "path": ["0", "1"], "heading": 1.0, "instructions": ["one", "दो"]}


def essence(episodes):
    return [msgspec.structs.replace(episode, file="") for episode in episodes]


def test_r2r_gives_one_episode_for_each_instruction(tmp_path):
    first, second = read_episodes(write(tmp_path / "r.json", [R2R]))
    assert (first.id, second.id, second.instruction, second.goals) == ("7_0", "7_1", "दो", ("1",))
    assert first.group == second.group


def test_files_as_people_save_them(tmp_path):
    clean = essence(read_episodes(write(tmp_path / "r.json", [R2R])))
    saved = json.dumps([R2R | {"path_id": "7", "note": "x"}], indent=1, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "my file.json").write_bytes(saved.encode("utf-8-sig"))
    assert essence(read_episodes(tmp_path / "my file.json")) == clean
    assert essence(read_episodes(write(tmp_path / "r.json.gz", [R2R]))) == clean


@pytest.mark.parametrize("labelled", [True, False])
def test_rxr_and_ndh_in_both_kinds_of_split(tmp_path, episodes, labelled):
    chosen = episodes[:9:3]
    rxr = read_episodes(write(tmp_path / "guide.jsonl.gz", as_rxr(chosen, labelled)))
    ndh = read_episodes(write(tmp_path / "ndh.json", as_ndh(chosen, labelled)))
    assert [e.id for e in rxr] == [e.id for e in ndh] == ["0", "1", "2"]
    assert [e.path for e in rxr] == [e.path for e in ndh] == [e.path if labelled else e.path[:1] for e in chosen]
    assert (rxr[0].goals, ndh[0].goals) == ((chosen[0].path[-1:], chosen[0].path[-2:]) if labelled else ((), ()))
    assert ndh[0].instruction == f"oracle: {chosen[0].instruction} target: plant"


def dialogue(index, turns, planner, player):
    record = as_ndh([line_episode([player[0], 5])])[0]
    return record | {
        "inst_idx": index,
        "game_idx": 1,
        "planner_path": list(planner),
        "player_path": list(player),
        "end_panos": ["4", "5"],
        "dialog_history": record["dialog_history"] * turns,
    }


def test_ndh_trusted_path_and_whole_human_walk(tmp_path):
    file = write(tmp_path / "n.json", [dialogue(1, 2, "12", "1234"), dialogue(0, 0, "23", "21")])
    later, earlier = read_episodes(file)
    assert (later.path, earlier.path) == (tuple("1234"), tuple("23"))
    assert (later.human_walk, earlier.human_walk) == (tuple("1234"), tuple("21234"))
    assert [e.path for e in read_episodes(file, "planner")] == [tuple("12"), tuple("23")]
    drawn = Counter(
        "".join(e.path) for e in draw_dialogue_paths([earlier] * 400, Graph([line_scan()]), np.random.default_rng(0))
    )
    assert drawn == pytest.approx({"21234": 200, "234": 100, "2345": 100}, abs=30)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps([R2R])[:40], "not valid JSON"),
        ("<html>Not found</html>", "not valid JSON"),
        ("[]", "holds no episodes"),
        (json.dumps([R2R, R2R]), "episode 7_0, 7_1 appears more than once"),
        (json.dumps([R2R, R2R | {"heading": "north"}]), r"record 2: Expected `float`.*heading"),
        (json.dumps([R2R | {"scan": "../../etc"}]), "record 1: .*scan"),
        (json.dumps([{"id": 1}]), "not an R2R, RxR or NDH episode"),
    ],
)
def test_bad_episode_files_are_named(tmp_path, content, message):
    (tmp_path / "bad.json").write_text(content)
    with pytest.raises(InputError, match=f"bad.json.*{message}"):
        read_episodes(tmp_path / "bad.json")


def test_half_a_gzip_file_is_named(tmp_path, episodes):
    path = write(tmp_path / "guide.jsonl.gz", as_rxr(episodes))
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"guide\.jsonl\.gz: not a whole gzip file"):
        read_episodes(path)


@pytest.mark.parametrize(("path", "message"), [([0, 2], "jumps from 0 to 2"), ([0, 9], "viewpoint 9 is not in")])
def test_episodes_that_cannot_be_walked(path, message):
    with pytest.raises(InputError, match=f"episode e: .*{message}"):
        check_episodes(Graph([line_scan()]), [line_episode(path)])


def test_envdrop_word_rules():
    assert split_words('Go left?! Then... stop. . "Now"') == [
        "go",
        "left",
        "?",
        "!",
        "then",
        "...",
        "stop",
        '. . "',
        "now",
        '"',
    ]
    tokenizer = Tokenizer.build(TextConfig(min_count=2, length=5), ["b a b", "a b c"])
    assert tokenizer.words == ["<PAD>", "<UNK>", "<EOS>", "b", "a", "<BOS>"]
    assert tokenizer.encode("a c") == [5, 4, 1, 2]
    cuts = [Tokenizer(5, cut, tokenizer.words).encode("a a b b c") for cut in ("inside", "head", "tail")]
    assert cuts == [[5, 4, 4, 3, 2], [5, 4, 4, 3, 3], [4, 3, 3, 1, 2]]


def test_an_epoch_holds_each_episode_once(episodes):
    source = Shuffled(episodes[:10], 4, seed=1)
    drawn = [episode.id for update in range(5) for episode in source.draw(update, 0).episodes]
    assert sorted(drawn[:10]) == sorted(drawn[10:]) == sorted(episode.id for episode in episodes[:10])
    assert drawn[:10] != drawn[10:]
    assert source.draw(3, 0) == Shuffled(episodes[:10], 4, seed=1).draw(3, 0) != source.draw(3, 1)


def test_extra_instructions_take_every_second_update(episodes):
    source = Alternating([Shuffled(episodes[:2], 1, 0), Shuffled(episodes[2:4], 1, 0)])
    drawn = [source.draw(update, 0).episodes[0] for update in range(4)]
    assert (set(drawn[::2]), set(drawn[1::2])) == (set(episodes[:2]), set(episodes[2:4]))


def test_environmental_dropout_is_one_mask_for_the_batch(episodes):
    source = EnvironmentalDropout(Shuffled(episodes, 4, 0), 0.4, 2000, 0)
    scale = source.draw(0, 0).scale
    assert (scale == scale[0]).all()
    assert scale.unique().tolist() == pytest.approx([0, 1 / 0.6])
    assert scale.mean() == pytest.approx(1, abs=0.06)
    assert (scale != source.draw(1, 0).scale).any()


def test_domains_hold_out_whole_paths_whatever_the_order(episodes):
    groups = {scan: [scan] for scan in ("house000", "house001", "house002")}
    made = domains.make_domains(groups, episodes, [], 20)
    for domain in made:
        assert (len(domain.train), len({e.group for e in domain.val})) == (240, 20)
        assert not {e.group for e in domain.train} & {e.group for e in domain.val}
    assert set(domains.make_domains({"x": ["house001"]}, episodes[::-1], [], 20)[0].val) == set(made[1].val)
    assert domains.curriculum(made, 1) == domains.curriculum(made[::-1], 1)
    assert len({tuple(d.name for d in domains.curriculum(made, seed)) for seed in range(10)}) > 1


def test_largest_scans_break_ties_by_name():
    episodes = [msgspec.structs.replace(line_episode([0]), scan=scan) for scan in "cccbbaad"]
    assert domains.largest_scans(episodes, 2) == ["c", "a"]


def test_groups_are_balanced():
    groups = domains.balanced_groups({f"s{size}": size for size in range(1, 46)}, 11)
    assert sorted(map(len, groups)) == [4] * 10 + [5]
    totals = [sum(int(scan[1:]) for scan in group) for group in groups]
    assert max(totals) - min(totals) <= 2


def test_manifest_round_trip_and_leaks(tmp_path, episodes):
    made = domains.make_domains({"b": ["house001"], "a": ["house000", "house002"]}, episodes, [], 0.1)
    domains.write_manifest(tmp_path / "m.json", made)
    assert domains.read_manifest(tmp_path / "m.json", episodes) == made
    write(tmp_path / "m.json", [{"name": "a", "scans": ["house000"], "train": ["0_0"], "val": ["0_0"]}])
    with pytest.raises(InputError, match="episode 0_0 is listed more than once"):
        domains.read_manifest(tmp_path / "m.json", episodes)
