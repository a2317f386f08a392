"""The GPU's way of walking, plain and recorded, gives the CPU's numbers. A CPU can walk that way too."""

import gc
import math
import weakref
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from cpu_tape import CpuTape, Operators
from makers import AGENTS, small_agent, small_learner
from torch.testing import assert_close

from waykeep import shapes
from waykeep.agents import dropout
from waykeep.agents.abreast import Abreast
from waykeep.agents.agent import Decision
from waykeep.agents.envdrop import EnvDrop
from waykeep.data.batches import Batch
from waykeep.rollout import recording
from waykeep.rollout.choices import GREEDY, script
from waykeep.rollout.loop import rollout
from waykeep.rollout.recording import Recorder
from waykeep.rollout.walker import Walker
from waykeep.training.learner import Learner
from waykeep.training.objectives import imitation_loss
from waykeep.world.features import FeatureStore, Panorama, write_variant
from waykeep.world.graph import Graph
from waykeep.world.scans import scan_names
from waykeep.world.simulator import World

CLOSE = {"atol": 1e-4, "rtol": 1e-3, "check_device": False}


@pytest.fixture(scope="module")
def store(world, tmp_path_factory):
    """Random features, with an edit that covers only the first scan."""
    folder, keys = tmp_path_factory.mktemp("store"), world.graph.viewpoints
    for name, own in ("original", keys), ("edited", [key for key in keys if key[0] == keys[0][0]]):
        write_variant(folder, (Panorama("", *key, torch.randn(36, 8).numpy()) for key in own), "random", {}, name)
    return FeatureStore(folder)


@pytest.fixture
def here(world, store):
    return World(world.graph, store, ["edited"])


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def there(request, houses, store, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    if request.param == "cpu":
        monkeypatch.setattr(recording, "Tape", CpuTape)
    return World(Graph.load(houses, scan_names(houses), request.param), store, ["edited"])


@contextmanager
def fixed():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shapes, "FIXED_ON", {"cpu", "cuda"})
        patch.setattr(dropout, "_FEW", math.inf)  # a GPU's masks are always torch's
        yield


def moved(agent, world):
    return deepcopy(agent, {id(agent.tokenizer): agent.tokenizer}).to(world.graph.device)


def varied_batch(world, episodes, number):
    chosen = [episodes[number], *episodes[7 + number :: len(episodes) // 4][:3]]
    variants = tuple("edited" if e.scan == world.graph.viewpoints[0][0] else "original" for e in chosen)
    assert len(set(variants)) == 2
    return Batch(tuple(chosen), variants, torch.rand(4, 8), torch.rand(4, 20) < 0.7, torch.tensor([1.0, -1, -1, 1]))


def outcome(agent, walked):
    loss = imitation_loss(walked) + walked.states.sin().mean()
    return [*vars(walked).values(), *torch.autograd.grad(loss, agent.policy_parameters(), materialize_grads=True)]


@pytest.mark.parametrize("name", AGENTS)
def test_walks_and_gradients_are_the_cpus_as_batches_and_weights_change(name, here, there, episodes):
    agent, recorder, lengths = small_agent(name, episodes, here.width, dropout=False), Recorder(), set()
    twin = moved(agent, there)
    for number in range(3):
        batch = varied_batch(here, episodes, number)
        cues = script(here.graph, batch, "teacher", 9)
        if number == 1:  # one episode times out, and one is the agent's own
            cues[0], cues[1] = 0, GREEDY
        if number == 2:  # all stop at once
            cues[:, 0] = here.graph.degree[batch.paths(here.graph).nodes[:, 0]]
        expected = outcome(agent, walked := rollout(agent, here, batch, cues, 9, look_ahead=True))
        lengths.add(walked.live.shape[1])
        for own in None, recorder:
            with fixed():
                walked = rollout(twin, there, batch, cues, 9, look_ahead=True, recorder=own)
            assert_close(outcome(twin, walked), expected, **CLOSE)
        with torch.no_grad():
            for weight in [*agent.parameters(), *twin.parameters()]:
                weight.mul_(1.1)
    assert lengths >= {1, 9}
    assert 0 < len(recorder._lanes[0].recordings) < 3


@pytest.mark.parametrize("name", [*AGENTS, "abreast"])
def test_no_step_talks_to_the_host(name, here, episodes, monkeypatch):
    def watched(walker, steps):
        with Operators() as noted:
            going = take(walker, steps)
        counts.append(len(noted.calls))
        return going

    take, counts, agents = Walker._take, [], [small_agent("scout", episodes, here.width) for _ in range(2)]
    monkeypatch.setattr(Walker, "_take", watched)
    agent = small_agent(name, episodes, here.width) if name in AGENTS else Abreast(sorted(agents * 2, key=id), "cpu")
    with fixed():
        rollout(agent, here, varied_batch(here, episodes, 0), "teacher")
    assert min(counts) > 0
    with pytest.raises(AssertionError, match=r"_local_scalar_dense|is_nonzero"):
        rollout(agent, here, varied_batch(here, episodes, 0), "teacher")


def test_walks_that_await_their_backward_pass_keep_their_own_numbers(here, there, episodes):
    agent, recorder = small_agent("envdrop", episodes, here.width, dropout=False), Recorder()
    twin, batches = moved(agent, there), [varied_batch(here, episodes, number) for number in range(4)]
    with fixed():
        walks = [rollout(twin, there, batch, "teacher", recorder=recorder) for batch in batches[:3]]
        torch.autograd.grad(imitation_loss(walks[1]), twin.policy_parameters(), retain_graph=True)
        outcomes = [outcome(twin, walks[0])]
        walks.append(rollout(twin, there, batches[3], "teacher", recorder=recorder))
        assert [lane.is_free() for lane in recorder._lanes] == [False, False]
        outcomes += [outcome(twin, walked) for walked in walks[1:]]
    assert [lane.is_free() for lane in recorder._lanes] == [True, True]
    assert_close(outcomes, [outcome(agent, rollout(agent, here, batch, "teacher")) for batch in batches], **CLOSE)


def test_recorded_dropout_follows_the_seed_and_the_agents_mode(there, episodes):
    agent, recorder = moved(small_agent("oscar", episodes, there.width), there), Recorder()

    def logits(seed):
        torch.manual_seed(seed)
        with fixed():
            return rollout(agent, there, Batch.of(episodes[:4]), "teacher", recorder=recorder).logits.detach()

    first = logits(0)
    assert not torch.equal(first, logits(1))
    assert torch.equal(first, logits(0))
    agent.eval()
    assert torch.equal(logits(0), logits(1))


def test_hooks_and_users_own_modules_run_at_every_walk(there, episodes):
    class Counting(EnvDrop):
        def decide(self, memory, observation) -> Decision:
            calls.append(self)
            return super().decide(memory, observation)

    hooked = moved(small_agent("envdrop", episodes, there.width), there)
    hooked.combine.register_forward_hook(lambda *_: calls.append(hooked))
    for agent in hooked, Counting(hooked.config, hooked.tokenizer, there.width).to(there.graph.device):
        recorder = Recorder()
        for _ in range(2):
            calls = []
            with fixed():
                rollout(agent, there, Batch.of(episodes[:4]), "teacher", recorder=recorder)
            assert calls


@pytest.mark.parametrize("name", ["envdrop", "prevalent", "hamt-updated"])
def test_recorded_training_follows_the_cpus(name, here, there, episodes):
    plain = small_learner(here, episodes, name, dropout=False, a2c=1.0, learning_rate=1e-3)
    plain.agent.critic[2].p = 0.0
    recorded = Learner(moved(plain.agent, there), there, plain.config, plain.seed)

    def losses(learner):
        source = learner.source(episodes, "test")

        def lessons():  # each device draws other samples
            return {key: replace(x, choose="teacher") for key, x in learner.lessons(source).items()}

        return [learner.update(lambda: learner.losses(lessons())) for _ in range(4)]

    expected = losses(plain)
    with fixed():
        assert_close(losses(recorded), expected, **CLOSE)
    assert recorded._recorder._lanes[0].recordings
    assert recorded.decisions == plain.decisions


def test_a_walk_keeps_its_recordings_inputs_for_the_backward_pass(here, there, episodes):
    agent, recorder = moved(small_agent("envdrop", episodes, here.width), there), Recorder()
    with fixed():
        walked = rollout(agent, there, varied_batch(here, episodes, 0), "teacher", recorder=recorder)
    [ids] = [weakref.ref(own._inputs[0]) for own in recorder._lanes[0].recordings.values()]
    del recorder
    gc.collect()
    assert ids() is not None
    imitation_loss(walked).backward()


@pytest.mark.parametrize(
    ("name", "there"),  # most CPUs emulate bfloat16, which is slow
    [("prevalent", "cpu"), *(pytest.param(name, "cuda", marks=pytest.mark.gpu) for name in AGENTS)],
    indirect=["there"],
)
def test_recorded_bfloat16_stays_near_float32(name, here, there, episodes, monkeypatch):
    monkeypatch.setattr(torch.nn.ReLU, "forward", torch.nn.Softplus().forward)  # rounding would flip a few at the kink
    agent, batch = small_agent(name, episodes, here.width, dropout=False), varied_batch(here, episodes, 0)
    twin = moved(agent, there)
    with fixed(), torch.autocast(there.graph.device.type, torch.bfloat16):
        walked = rollout(twin, there, batch, "teacher", recorder=Recorder())
    rough, exact = (
        torch.cat([part.float().cpu().flatten() for part in outcome(*pair)[6:]])
        for pair in ((twin, walked), (agent, rollout(agent, here, batch, "teacher")))
    )
    assert 0 < (rough - exact).norm() < 0.03 * exact.norm()
