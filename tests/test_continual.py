import math
from collections import Counter

import msgspec
import numpy as np
import pytest
import torch
from makers import AGENTS, line_episode, same_weights, small_learner
from msgspec import structs

from waykeep.continual.agem import project
from waykeep.continual.catalogue import METHODS
from waykeep.continual.keep import by_coverage
from waykeep.continual.measures import measures
from waykeep.continual.memory import Memory, quotas
from waykeep.evaluation.evaluate import evaluate
from waykeep.evaluation.trials import Trials
from waykeep.rollout import walks
from waykeep.rollout.loop import rollout
from waykeep.rollout.trajectory import Trajectory, action_perplexity
from waykeep.rollout.walks import Walk, surest, walk_all

NAN = math.nan


def method_on(world, episodes, name, agent="envdrop", size=6, dropout=True, train=None, **options):
    kind, learner = METHODS[name], small_learner(world, episodes, agent, dropout, **train or {})
    return kind(learner, msgspec.convert(options, kind.options_type), size)


def learn(method, episodes, updates=2):
    method.begin_domain()
    source = method.learner.source(episodes, "test")
    losses = [
        method.learner.update(lambda: method.losses(method.learner.lessons(source)), method.redirect)
        for _ in range(updates)
    ]
    method.end_domain(episodes)
    return losses[-1]


def named(prefix, count):
    return [line_episode([0], name=f"{prefix}{index}") for index in range(count)]


def shelves(memory):
    return [[entry.episode.id for entry in shelf] for shelf in memory.shelves]


def test_worked_action_perplexity():
    logits = torch.tensor([[[0.5, 0.5, 0], [0.125, 0.875, 0]], [[0.8, 0.1, 0.1], [1, 1, 1]]]).log()
    live, unread = torch.tensor([[True, True], [True, False]]), torch.zeros(2, 3)
    trajectory = Trajectory(unread, unread, torch.zeros(2, 2, dtype=torch.long), live, logits, unread)
    assert action_perplexity(trajectory).tolist() == pytest.approx([4, 1.25])


def test_worked_quotas():
    assert quotas(500, 3) == [167, 167, 166]
    assert quotas(500, 20) == [25] * 20
    assert quotas(100, 11) == [10] + [9] * 10
    assert quotas(2, 3) == [1, 1, 0]


def test_eviction_takes_from_the_end_of_each_ranking():
    memory = Memory(5)
    memory.admit(named("a", 4))
    assert shelves(memory) == [["a0", "a1", "a2", "a3"]]
    memory.admit(named("b", 9))
    assert shelves(memory) == [["a0", "a1", "a2"], ["b0", "b1"]]
    memory.admit(named("c", 9))
    assert shelves(memory) == [["a0", "a1"], ["b0", "b1"], ["c0"]]


@pytest.mark.parametrize(("reservoir", "chances"), [("per-domain", (2 / 4, 2 / 12)), ("global", (4 / 16, 4 / 16))])
def test_reservoirs_are_uniform(world, episodes, reservoir, chances):
    method, counts, trials = method_on(world, episodes, "randr", reservoir=reservoir), Counter(), 4000
    domains = named("a", 4), named("b", 12)
    for method.learner.seed in range(trials):
        method.memory = Memory(4)
        for domain in domains:
            method.end_domain(domain)
        counts.update(entry.episode.id for entry in method.memory.kept)
    expected = {episode.id: chance for domain, chance in zip(domains, chances, strict=True) for episode in domain}
    assert {name: count / trials for name, count in counts.items()} == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(
    ("name", "first", "later"),
    [("perpr", ["a1", "a3", "a0"], ["a1", "a3"]), ("perpr-rev", ["a2", "a0", "a1"], ["a2", "a0"])],
)
def test_perplexity_decides_what_is_kept_and_dropped(world, episodes, name, first, later):
    method = method_on(world, episodes, name, size=3)
    perplexity = {"a0": 2, "a1": 3, "a2": 1, "a3": 3, "b0": 9}
    method.learner.walks = lambda domain, _: [Walk([], [], [], None, perplexity[e.id]) for e in domain]
    method.end_domain(named("a", 4)[::-1])
    assert shelves(method.memory) == [first]
    method.end_domain(named("b", 1))
    assert shelves(method.memory) == [later, ["b0"]]


def test_worked_agem_projection():
    def vector(**parts):
        return {key: torch.tensor(float(value)) for key, value in parts.items()}

    assert project(vector(x=1, y=-2), vector(x=1, y=1)) == vector(x=1.5, y=-1.5)
    assert project(vector(x=1, y=2), vector(x=1, y=1)) == vector(x=1, y=2)
    assert project(vector(x=-2, z=5), vector(x=1, y=1)) == vector(x=-1, y=1, z=5)
    assert project(vector(x=1), vector(x=0)) == vector(x=1)


def test_agem_never_opposes_its_memory_and_adds_no_loss(world, episodes):
    method = method_on(world, episodes, "agem", dropout=False)
    learn(method, episodes[:20])
    assert list(learn(method, episodes[300:320])) == ["imitation"]
    reference = method.learner.gradient(method.learner.lessons(method.memory_source()))
    redirected = method.redirect({parameter: -part for parameter, part in reference.items()})
    assert max(part.abs().max() for part in redirected.values()) < 1e-5


@pytest.mark.parametrize("agent", AGENTS)
def test_esr_logit_loss_is_zero_after_recording_and_finite_after_learning(world, episodes, agent):
    method = method_on(world, episodes, "esr", agent, size=12, train={"batch": 12})
    for domain in (
        episodes[:60],
        episodes[300:360],
    ):  # the second shrinks the first's shelf; the weights stay as they are
        method.end_domain(domain)
    lesson = method.replay()["memory.logits"]
    assert len({len(entry.logits) for entry in method.memory.kept}) > 1
    assert method.learner.losses({"logits": lesson})["logits"].item() == pytest.approx(0, abs=1e-8)
    assert 0 < learn(method, episodes[600:620])["memory.logits"] < math.inf
    assert all(weight.isfinite().all() for weight in method.agent.parameters())


def test_esr_logit_loss_sums_over_steps_and_candidates(world, episodes):
    method = method_on(world, episodes, "esr", size=4)
    method.end_domain(episodes[:30])
    shelf = method.memory.shelves[0]
    shelf[:] = [msgspec.structs.replace(entry, logits=tuple(logit + 2 for logit in entry.logits)) for entry in shelf]
    expected = 0.2 * 4 * sum(len(entry.logits) for entry in shelf) / 4
    assert method.learner.losses(method.replay())["memory.logits"].item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("option", "left"), [("replay_weight", "memory.logits"), ("logit_weight", "memory.imitation")])
def test_esr_ablations(world, episodes, option, left):
    method = method_on(world, episodes, "esr", **{option: 0})
    assert list(learn(method, episodes[:20])) == ["imitation"]
    assert list(learn(method, episodes[300:320])) == ["imitation", left]


@pytest.mark.parametrize("name", ["l2", "ewc"])
def test_worked_penalties(world, episodes, name):
    method = method_on(world, episodes, name, weight=3.0)
    assert "penalty" not in learn(method, episodes[:8])
    with torch.no_grad():
        method.agent.action.bias += 0.5
        method.agent.critic[0].bias += 7
    importance = method.weights["fisher"]["action.bias"].sum().item() if name == "ewc" else 8
    assert importance > 0
    assert method.losses(method.learner.lessons(method.learner.source(episodes, "x")))[
        "penalty"
    ].item() == pytest.approx(3 * 0.25 * importance)


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("backbone", ["frozen", "first-domain"])
def test_old_adapters_never_change(world, episodes, agent, backbone):
    method = method_on(world, episodes, "adaptercl", agent, bottleneck=4, backbone=backbone)

    def policies():
        return [
            {k: v.clone() for k, v in twin.state_dict().items() if not k.startswith("critic")}
            for twin in method.deploy()
        ]

    [untrained] = policies()
    learn(method, episodes[:20])
    [first] = policies()
    learn(method, episodes[300:320])
    learn(method, episodes[600:620])
    again, second, _ = policies()
    assert same_weights(first, again)
    assert any(not torch.equal(first[name], second[name]) for name in first if ".adapter." in name)
    words = next(name for name in first if name.endswith("words.weight"))
    assert torch.equal(first[words], second[words])
    assert torch.equal(first[words], untrained[words]) == (backbone == "frozen")


def test_the_surest_trial_is_chosen():
    assert surest([[Walk([], [], [], None, p) for p in trial] for trial in ([2, 1.1], [1.5, 3])]) == [1, 0]


@pytest.mark.parametrize(
    "agent", ["envdrop", "envdrop-bert", "scout", "oscar", "prevalent", "hamt-updated", "hamt-static"]
)
@pytest.mark.parametrize("name", METHODS)
def test_every_method_with_every_agent_and_objective(world, episodes, name, agent):
    options = {"samples": 2} if name == "ewc" else {}
    method = method_on(world, episodes, name, agent, train={"dagger": 1, "a2c": 1, "steps": 3, "batch": 2}, **options)
    learn(method, episodes[:8], 1)
    losses = learn(method, episodes[300:308])
    assert {"imitation", "dagger", "a2c"} <= set(losses)
    assert ("memory.a2c" in losses) == (name in ("randr", "perpr", "perpr-rev", "esr", "keep"))
    assert all(map(math.isfinite, losses.values()))


@pytest.mark.parametrize("name", METHODS)
def test_an_old_domain_is_seen_only_through_memory(world, episodes, name):
    method, read = method_on(world, episodes, name, size=4), set()
    old = [msgspec.structs.replace(episode, instruction=f"old {episode.id}") for episode in episodes[:30]]
    learn(method, old)
    allowed, begin = {entry.episode.instruction for entry in method.memory.kept}, method.agent.begin
    method.agent.begin = lambda instructions: read.update(instructions) or begin(instructions)
    learn(method, episodes[300:320], 4)
    assert len(allowed) <= 4
    assert {text for text in read if text.startswith("old")} == allowed


MATRIX = np.array([[60, 20, NAN], [70, 80, 35], [40, 50, 90.0]])
UNTRAINED = np.array([5, 10, 15.0])


def test_worked_measures():
    assert measures(MATRIX, UNTRAINED, "sr") == pytest.approx(
        {
            "average": 60,
            "stability": 45,
            "plasticity": 230 / 3,
            "trade_off": 2 * 45 * 230 / (135 + 230),
            "forgetting": (30 + 30) / 2,
            "backward_transfer": (-20 - 30) / 2,
            "forward_transfer": (10 + 20) / 2,
        }
    )
    earlier = measures(MATRIX, UNTRAINED, "sr", stage=2)
    assert [earlier[name] for name in ("average", "stability", "plasticity", "forgetting")] == [75, 70, 70, -10]


def test_measures_turn_round_for_an_error():
    found = measures(100 - MATRIX, 100 - UNTRAINED, "ne")
    assert [found[name] for name in ("forgetting", "backward_transfer", "forward_transfer", "trade_off")] == [
        30,
        -25,
        15,
        None,
    ]


def test_what_was_not_measured_is_none():
    assert measures(MATRIX, UNTRAINED * NAN, "sr")["forward_transfer"] is None
    assert measures(MATRIX, UNTRAINED, "sr", stage=1)["forgetting"] is None
    assert measures(MATRIX - 55, UNTRAINED, "gp")["trade_off"] is None
    assert measures(MATRIX[2:], UNTRAINED, "sr") == {"average": 60}


def test_keep_remembers_the_paths_that_cover_the_most_ground(world, episodes):
    # Worth, in turn: abcdefg 7; abcdef 3 against wxyz's 4; then 3; ab 0.5 against hih's 2.
    paths = ["ab", "abcdef", "hih", "abcdefg", "wxyz"]
    method = METHODS["keep"](small_learner(world, episodes), METHODS["keep"].options_type(), 4)
    method.end_domain([structs.replace(episodes[0], id=path, path=tuple(path)) for path in paths])
    assert [entry.episode.id for entry in method.memory.kept] == ["abcdefg", "wxyz", "abcdef", "hih"]


def test_coverage_tells_scans_apart_and_equals_the_plain_greedy_rule(episodes):
    left, taken = episodes[::7], Counter()
    assert len({e.scan for e in left}) > 1 and len({e.path[0] for e in left}) < len({(e.scan, e.path[0]) for e in left})
    for episode in by_coverage(episodes[::7]):
        assert episode == max(left, key=lambda e: sum(0.5 ** taken[e.scan, v] for v in set(e.path)))
        left.remove(episode)
        taken.update((episode.scan, viewpoint) for viewpoint in set(episode.path))
    assert not left


@pytest.mark.parametrize("agent", AGENTS)
def test_adapters_share_one_rollout_and_walk_each_episode_once(world, episodes, monkeypatch, agent):
    method, rows = method_on(world, episodes, "adaptercl", agent, bottleneck=4), []
    monkeypatch.setattr(walks, "rollout", lambda *args, **more: rows.append(len(args[2])) or rollout(*args, **more))
    remembering, seen = Trials(world, 4), []
    for stage, first in enumerate((0, 300, 600)):
        seen += episodes[first : first + 9]
        learn(method, seen[-9:])
        rows.clear()
        found = remembering.evaluate(method.deploy(), seen)
        again = remembering.evaluate(method.deploy(), seen)
        afresh = evaluate(method.deploy(), world, seen, 4)
        assert rows == [9 * (2 * stage + 1), 9 * (stage + 1) ** 2]
        alone = [walk_all(adapter, world, seen, 4) for adapter in method.deploy()]
        for evaluation in found, again, afresh:
            for ours, theirs in zip(evaluation.trials, alone, strict=True):
                assert [walk.nodes for walk in ours] == [walk.nodes for walk in theirs]
                assert [w.perplexity for w in ours] == pytest.approx([w.perplexity for w in theirs], rel=1e-5)
