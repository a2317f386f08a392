import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from makers import line_episode, line_scan, line_world, read, write

from waykeep.data.batches import Batch
from waykeep.errors import InputError
from waykeep.evaluation.metrics import episode_scores
from waykeep.rollout.teachers import advice, teacher_actions
from waykeep.world.features import FeatureStore, Panorama, write_variant
from waykeep.world.graph import Graph
from waykeep.world.paths import Paths, padded, running_ndtw
from waykeep.world.scans import Scan, connectivity_file, read_scans, write_scan
from waykeep.world.simulator import Pose, World, move

LINE = Graph([line_scan()])


def paths(*sequences):
    return Paths(*padded(sequences))


def test_observation_is_relative_to_the_heading_and_ends_in_stop(tmp_path):
    world = line_world(tmp_path)
    seen = world.observe(Pose(torch.tensor([0, 2]), torch.tensor([15, 15])))  # facing east; the corridor runs north
    assert seen.valid.tolist() == [[True, True, False], [True, True, True]]
    assert seen.candidate_views[1, :2].tolist() == [12, 18]
    torch.testing.assert_close(seen.candidate_angles[1], torch.tensor([[-1.0, 0, 0, 1], [1, 0, 0, 1], [0, 0, 0, 0]]))
    torch.testing.assert_close(seen.view_angles[0, 3], torch.tensor([0, 1, -0.5, math.sqrt(0.75)]))
    assert torch.equal(seen.candidates[1, 1], seen.views[1, 18])
    assert not seen.candidates[0, 1:].any()


def test_a_move_faces_the_candidate_and_stop_changes_nothing(tmp_path):
    after = move(line_world(tmp_path).graph, Pose(torch.tensor([2, 2]), torch.tensor([15, 15])), torch.tensor([1, 2]))
    assert (after.node.tolist(), after.view.tolist()) == ([1, 2], [18, 15])


def test_each_row_sees_its_own_variant(tmp_path):
    graph = line_world(tmp_path).graph
    ramp = np.arange(36 * 8).reshape(36, 8)
    write_variant(
        tmp_path, [Panorama("", *key, ramp + int(key[1])) for key in graph.viewpoints[::-1]], "random", {}, "edit"
    )
    store = FeatureStore(tmp_path)
    views = (
        World(graph, store, ["original", "edit"])
        .observe(Pose(torch.tensor([1, 1]), torch.tensor([0, 0])), torch.tensor([0, 1]))
        .views
    )
    assert np.array_equal(views[0], store.table()[1])
    assert np.array_equal(views[1], ramp + 1)


def test_neighbours_that_share_a_view_are_both_reachable():
    graph = Graph(
        [
            Scan(
                "s",
                list("abc"),
                np.array([[0, 0, 0], [0, 2, 0], [0.1, 4, 0.0]]),
                ~np.eye(3, dtype=bool),
                np.zeros((3, 3, 3)),
            )
        ]
    )
    assert graph.view[0, :2].tolist() == [12, 12]
    assert sorted(graph.neighbour[0, :2].tolist()) == [1, 2]


def test_reference_teacher_follows_revisits_by_time():
    reference = paths([1, 2, 1, 0])
    actions = teacher_actions(LINE, reference, "reference", 10)[0]
    assert LINE.neighbour[reference.nodes[0], actions].tolist() == [2, 1, 0, 0]


def test_advice_on_and_off_the_path():
    reference, everywhere = paths([2, 3, 4, 3, 2, 1]), np.arange(6)[None]
    assert advice(LINE, reference, everywhere, "shortest").tolist() == [[1, 1, 1, 2, 3, 4]]
    assert advice(LINE, reference, everywhere, "rejoin").tolist() == [[1, 1, 3, 4, 3, 4]]


def plain_ndtw(walk, reference):
    table = np.full((len(walk) + 1, len(reference) + 1), np.inf)
    table[0, 0] = 0
    for i, j in np.ndindex(len(walk), len(reference)):
        table[i + 1, j + 1] = 2 * abs(walk[i] - reference[j]) + min(table[i, j + 1], table[i + 1, j], table[i, j])
    return math.exp(-table[-1, -1] / (3 * len(reference)))


def wander(turns):
    nodes = [2]
    for turn in turns:
        nodes.append(nodes[-1] + turn if 0 <= nodes[-1] + turn <= 5 else nodes[-1] - turn)
    return nodes


walks = st.lists(st.sampled_from([-1, 1]), max_size=9).map(wander)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(walks, walks), min_size=1, max_size=4))
def test_metrics_on_any_walks(pairs):
    walked, episodes = paths(*(walk for walk, _ in pairs)), [line_episode(reference) for _, reference in pairs]
    scores = episode_scores(LINE, episodes, walked)
    assert scores["ndtw"].tolist() == pytest.approx([100 * plain_ndtw(*pair) for pair in pairs])
    assert running_ndtw(LINE, walked.nodes, Batch.of(episodes).paths(LINE))[0, 0] == pytest.approx(
        plain_ndtw([2], pairs[0][1])
    )
    assert all(np.isfinite(values).all() for values in scores.values())
    for lower, higher in ("spl", "sr"), ("sr", "osr"), ("sdtw", "ndtw"):
        assert (scores[lower] <= scores[higher]).all()


def test_success_is_strictly_inside_three_metres():
    graph = Graph([line_scan(spacing=1.5)])
    assert episode_scores(graph, [line_episode([0, 1, 2])] * 2, paths([0], [0, 1]))["sr"].tolist() == [0, 100]


def test_an_episode_that_starts_at_its_goal_is_scored():
    scores = episode_scores(LINE, [line_episode([2], goals=[2, 3])] * 2, paths([2], [2, 1]))
    assert [scores[name].tolist() for name in ("sr", "spl", "gp")] == [[100, 100], [100, 0], [0, -2]]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda records: records[1]["unobstructed"].pop(), "viewpoint 1: `unobstructed` has 5 flags for 6"),
        (lambda records: records[1]["unobstructed"].__setitem__(4, True), "viewpoint 1: its edge to 4 is not listed"),
        (lambda records: records[2].update(image_id="1"), "viewpoint 1: listed twice"),
        (lambda records: records[3].pop("pose"), r"missing required field `pose` - at `\$\[3\]`"),
    ],
)
def test_bad_connectivity_is_named(tmp_path, damage, message):
    write_scan(tmp_path, line_scan())
    records = read(path := connectivity_file(tmp_path, "line"))
    damage(records)
    write(path, records)
    with pytest.raises(InputError, match=f"line_connectivity.json.*{message}"):
        read_scans(tmp_path, ["line"])


def test_excluded_viewpoints_take_their_edges_with_them(tmp_path):
    write_scan(tmp_path, line_scan())
    records = read(path := connectivity_file(tmp_path, "line"))
    records[2]["included"] = False
    write(path, records)
    graph = Graph.load(tmp_path, ["line"])
    assert graph.degree.tolist() == [1, 1, 1, 2, 1]
    assert graph.distance(np.array(0), np.array([1, 2])).tolist() == [2, math.inf]
