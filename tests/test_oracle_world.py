"""The graph, simulator and metrics against the original programs' outputs."""

import csv
import math

import numpy as np
import pytest
import torch
from makers import random_world, read

import waykeep
from waykeep.data.batches import Batch
from waykeep.data.episodes import check_episodes
from waykeep.data.readers import read_episodes
from waykeep.evaluation.metrics import episode_scores, mean_scores
from waykeep.evaluation.predictions import checked_walks, read_predictions
from waykeep.rollout.teachers import teacher_actions
from waykeep.world import geometry
from waykeep.world.paths import Paths, padded
from waykeep.world.simulator import Pose, move


def angles_agree(ours, theirs):
    return geometry.wrap(torch.as_tensor(ours).double() - torch.tensor(theirs, dtype=torch.float64)).abs().max() < 1e-6


@pytest.fixture(scope="module")
def real_world(real_graph, tmp_path_factory):
    return random_world(tmp_path_factory.mktemp("store"), real_graph, width=2)


def test_every_candidate(real_graph, oracle):
    graph, expected = real_graph, read(oracle / "world/candidates.json.gz")
    rows = [expected[scan].get(viewpoint, []) for scan, viewpoint in graph.viewpoints]
    assert graph.degree.tolist() == [len(row) for row in rows]
    is_move = torch.arange(graph.neighbour.shape[1]) < graph.degree[:, None]
    names, views, headings, elevations, _ = zip(*(candidate for row in rows for candidate in row), strict=True)
    assert len(names) == 42_936
    assert tuple(graph.viewpoints[node][1] for node in graph.neighbour[is_move].tolist()) == names
    assert tuple(graph.view[is_move].tolist()) == views
    assert angles_agree(graph.heading[is_move], headings)
    assert angles_agree(graph.elevation[is_move], elevations)


def test_starting_views(oracle):
    cases = read(oracle / "world/new_episode.json.gz")
    starts = [(given, 0.0, *rest) for _, _, given, *rest in cases["r2r"]] + cases["edge_cases"]
    heading, elevation, view, snapped_heading, snapped_elevation = zip(*starts, strict=True)
    ours = geometry.nearest_view(*(torch.tensor(angle, dtype=torch.float64) for angle in (heading, elevation)))
    assert tuple(ours.tolist()) == view
    assert angles_agree(geometry.view_heading(ours), snapped_heading)
    assert angles_agree(geometry.view_elevation(ours), snapped_elevation)


def test_walked_reference_paths(real_world, oracle):
    graph, walks = real_world.graph, read(oracle / "world/teacher_steps.json.gz")
    assert len(walks) == 250
    for walk in walks:
        nodes = torch.tensor([[graph.nodes[walk["scan"]][step["viewpoint"]] for step in walk["steps"]]])
        actions = teacher_actions(graph, Paths(*padded(nodes.tolist())), "reference", 35)
        assert actions[0].tolist() == [step["action"] for step in walk["steps"]]
        pose = Pose(nodes[:, 0], geometry.nearest_view(torch.tensor([walk["heading"]], dtype=torch.float64)))
        for step, action in zip(walk["steps"], torch.tensor(actions.T), strict=True):
            assert (graph.viewpoints[pose.node][1], pose.view) == (step["viewpoint"], step["viewIndex"])
            assert graph.distance(pose.node.numpy(), nodes[:, -1].numpy()).item() == pytest.approx(
                step["distance"], abs=1e-4
            )
            seen = real_world.observe(pose)
            assert angles_agree(torch.atan2(*seen.candidate_angles[0, :-1, :2].T), step["cand_rel_heading"])
            assert angles_agree(torch.atan2(*seen.own_angle.view(2, 2).T), [step["heading"], step["elevation"]])
            pose = move(real_world.graph, pose, action)


@pytest.mark.parametrize("teacher", ["shortest", "rejoin", "reference"])
def test_teacher_always_succeeds(real_graph, data, teacher):
    episodes = read_episodes(data / "R2R/R2R_val_unseen.json")
    paths = Batch.of(episodes).paths(real_graph)
    nodes = [paths.nodes[:, 0]]
    for action in teacher_actions(real_graph, paths, teacher, 15).T:
        nodes.append(real_graph.neighbour.numpy()[nodes[-1], action])
    walked = np.stack(nodes, 1)
    scores = mean_scores(episode_scores(real_graph, episodes, Paths(walked, (np.diff(walked) != 0).sum(1) + 1)))
    assert (scores["sr"], scores["ne"], scores["episodes"]) == (100, 0, 2349)
    assert scores["spl" if teacher == "shortest" else "ndtw"] == pytest.approx(100)


def each_episode(graph, oracle, episodes, name, **options):
    predictions = read_predictions(oracle / f"metrics/predictions/{name}.json.gz")
    scores = episode_scores(graph, episodes, checked_walks(graph, episodes, predictions, name), **options)
    with (oracle / f"metrics/{name}.csv").open() as file:
        rows = {next(iter(row.values())): row for row in csv.DictReader(file)}
    assert len(rows) == len(episodes)
    columns = list(next(iter(rows.values())))[1:]
    scores = {name: torch.tensor(values) for name, values in scores.items()}
    return scores, {c: torch.tensor([float(rows[e.id][c]) for e in episodes], dtype=torch.float64) for c in columns}


def test_each_r2r_episode(real_graph, data, oracle):
    episodes = read_episodes(data / "R2R/R2R_val_unseen.json")
    ours, theirs = each_episode(real_graph, oracle, episodes, "r2r_val_unseen_agent", spl_length="reference")
    rates = {"sr": "success", "spl": "spl_by_reference_length", "ndtw": "ndtw", "sdtw": "sdtw", "cls": "cls"}
    expected = {name: 100 * theirs[column] for name, column in rates.items()}
    expected |= {"tl": theirs["tl"], "ne": theirs["ne"], "osr": 100.0 * (theirs["oracle_error"] < 3).double()}
    torch.testing.assert_close(ours, expected | {"gp": theirs["shortest_distance"] - theirs["ne"]}, atol=1e-4, rtol=0)
    shortest = theirs["shortest_distance"]
    ours, _ = each_episode(real_graph, oracle, episodes, "r2r_val_unseen_agent")
    torch.testing.assert_close(
        ours["spl"], expected["sr"] * shortest / shortest.maximum(theirs["tl"]), atol=1e-4, rtol=0
    )


def test_each_ndh_episode(real_graph, data, oracle):
    ours, theirs = each_episode(real_graph, oracle, read_episodes(data / "NDH/val_unseen.json"), "ndh_val_unseen_agent")
    for name in "tl", "ne", "gp":
        torch.testing.assert_close(ours[name], theirs[name], atol=1e-4, rtol=0)
    assert torch.equal(ours["osr"] > 0, theirs["oracle_error"] < 3)


R2R = {"tl": 9.986329, "ne": 4.136103, "osr": 64.878672, "sr": 60.153257, "spl": 56.006925, "ndtw": 67.016981}
MEANS = {
    "r2r_val_unseen_agent": R2R | {"sdtw": 53.159550, "cls": 65.338391},
    "ndh_val_unseen_agent": {"gp": 1.878040, "tl": 9.571991, "ne": 9.269382, "sr": 23.042999, "spl": 20.006552},
    "r2r_val_unseen_shortest_with_turns": {"sr": 100, "spl": 100, "tl": 9.479686, "ndtw": 99.858343},
}


@pytest.mark.parametrize("name", MEANS)
def test_mean_scores(data, oracle, name):
    episodes = data / ("NDH/val_unseen.json" if name.startswith("ndh") else "R2R/R2R_val_unseen.json")
    scores = waykeep.score(oracle / f"metrics/predictions/{name}.json.gz", episodes, data)
    assert {key: scores[key] for key in MEANS[name]} == pytest.approx(MEANS[name], abs=1e-4)


@pytest.mark.parametrize(
    ("file", "count"),
    [
        ("R2R/R2R_train.json", 14_039),
        ("R2R/R2R_val_seen.json", 1021),
        ("R2R/R2R_test.json", 4173),
        ("NDH/val_seen.json", 382),
    ],
)
def test_official_files_can_be_walked(real_graph, data, file, count):
    episodes = read_episodes(data / file)
    check_episodes(real_graph, episodes)
    assert len(episodes) == count
    assert all(bool(episode.goals) != ("test" in file) and math.isfinite(episode.heading) for episode in episodes)


def test_official_rxr_records(real_graph, data):
    episodes = read_episodes(data / "RxR/rxr_train_guide.jsonl.gz")
    check_episodes(real_graph, episodes)
    assert {episode.language[:2] for episode in episodes[:2]} <= {"en", "hi", "te"}
    assert (episodes[0].id, episodes[0].task, len(episodes[0].path)) == ("0", "rxr", 3)
