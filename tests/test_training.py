import math
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from makers import line_episode, line_world, same_weights, small_agent, small_learner

from waykeep.agents.dropout import Dropout
from waykeep.agents.hamt import HamtConfig
from waykeep.agents.layout import PackedLayout
from waykeep.agents.lstm import BiLstm
from waykeep.agents.transformer import Attention
from waykeep.data.batches import Batch
from waykeep.errors import InputError
from waykeep.rollout.choices import GREEDY, SAMPLE, pick, sampling_noise
from waykeep.rollout.loop import rollout
from waykeep.training.objectives import Lesson, a2c_loss, dagger_loss, imitation_loss
from waykeep.training.rewards import rewards


def walked(world, nodes, episode, steps=10):
    """Return an agent, a batch and its trajectory along these nodes and then STOP, with equal logits throughout."""
    agent, batch, nodes = (
        small_agent("envdrop", [episode], world.width).eval(),
        Batch.of([episode]),
        np.array([[*nodes, nodes[-1]]]),
    )
    trajectory = rollout(
        agent, world, batch, torch.tensor(world.graph.action_to(nodes[:, :-1], nodes[:, 1:])), steps, look_ahead=True
    )
    return agent, batch, replace(trajectory, logits=trajectory.logits.where(trajectory.logits.isinf(), 0.0))


def test_worked_rewards(tmp_path):
    world, episode = line_world(tmp_path, spacing=0.75), line_episode([0, 1, 2], goals=[1, 2])
    _, batch, trajectory = walked(world, [0, 1, 2, 3], episode)
    earned = {
        kind: rewards(world.graph, batch, trajectory, kind)[0].tolist()
        for kind in ("distance", "overshoot", "fidelity", "goal-room")
    }
    ndtw = [math.exp(-cost / 9) for cost in (2.25, 0.75, 0, 0.75)]
    assert earned["distance"] == [1, 1, -1, 2]
    assert earned["overshoot"] == [1, 1, -3, 2]
    assert earned["fidelity"] == pytest.approx(
        [1 + ndtw[1] - ndtw[0], 1 + ndtw[2] - ndtw[1], -3 + ndtw[3] - 1, 2 + 2 * ndtw[3]]
    )
    assert earned["goal-room"] == [1, 0, -1, -2]


def test_imitation_sums_over_steps_and_dagger_grades_the_teachers_choice(tmp_path):
    world = line_world(tmp_path)
    _, batch, trajectory = walked(world, [1, 0], line_episode([1, 2]))
    assert imitation_loss(trajectory).item() == pytest.approx(math.log(3) + math.log(2))
    north = replace(trajectory, logits=trajectory.logits + torch.tensor([math.log(2), 0, 0]))
    assert dagger_loss(world.graph, batch, "shortest", north).item() == pytest.approx(
        -math.log(2 / 4) - math.log(2 / 3)
    )


@pytest.mark.parametrize(
    ("steps", "returns"), [(10, [1 + 0.9 + 0.81 * 2, 1 + 0.9 * 2, 2]), (2, [1 + 0.9 + 0.81 * 0.5, 1 + 0.9 * 0.5])]
)
def test_worked_a2c_after_stop_and_after_a_time_out(tmp_path, steps, returns):
    world = line_world(tmp_path)
    agent, batch, trajectory = walked(world, [1, 2, 3], line_episode([1, 2, 3]), steps)
    agent.value = lambda states: 0.5 * states.any(-1)  # so a missing look-ahead state would show
    expected = [(g - 0.5) * math.log(3) + (g - 0.5) ** 2 / 2 - 0.01 * math.log(3) for g in returns]
    assert a2c_loss(agent, world.graph, batch, "distance", trajectory).item() == pytest.approx(
        sum(expected) / len(returns)
    )


def test_sampling_follows_the_softmax():
    logits = torch.tensor([0.5, 0.3, 0.2, 0]).log().expand(20_002, -1)
    cues = torch.tensor([GREEDY, 2, *[SAMPLE] * 20_000])
    actions = pick(cues, logits, sampling_noise(cues[:, None], 4, torch.Generator().manual_seed(0))[:, 0])
    assert actions[:2].tolist() == [0, 2]
    assert (actions[2:].bincount() / 20_000).tolist() == pytest.approx([0.5, 0.3, 0.2], abs=0.012)


def test_lessons_that_share_a_rollout_keep_their_own_losses(world, episodes):
    learner = small_learner(world, episodes, dropout=False)
    lessons = {
        "taught": Lesson(Batch.of(episodes[:3]), "teacher", imitation_loss, 0.2),
        "own": Lesson(Batch.of(episodes[400:405]), "greedy", imitation_loss),
    }
    apart = {name: learner.losses({name: lesson})[name] for name, lesson in lessons.items()}
    torch.testing.assert_close(learner.losses(lessons), apart)


def test_a_non_finite_loss_changes_nothing(world, episodes):
    learner = small_learner(world, episodes)
    before = {name: weight.clone() for name, weight in learner.agent.state_dict().items()}
    with pytest.raises(InputError, match="not finite"):
        learner.update(
            lambda: learner.losses({"x": Lesson(Batch.of(episodes[:2]), "teacher", imitation_loss, math.inf)})
        )
    assert same_weights(before, learner.agent.state_dict())


@pytest.mark.parametrize("name", ["rmsprop", "adamw"])
def test_steps_are_torchs_own_and_the_text_encoder_has_its_schedule(world, episodes, name):
    settings = {"optimizer": name, "learning_rate": 1e-2, "weight_decay": 0.3, "text_learning_rate": 0.04}
    learner = small_learner(world, episodes, "envdrop-bert", **settings)
    ours, theirs = learner.agent, deepcopy(learner.agent)
    rest = [weight for key, weight in theirs.named_parameters() if not key.startswith("reader.")]
    main = torch.optim.RMSprop(rest, 1e-2) if name == "rmsprop" else torch.optim.AdamW(rest, 1e-2, weight_decay=0.3)
    groups = [
        {"params": [weight for weight in theirs.reader.parameters() if weight.ndim == ndim], "weight_decay": decay}
        for ndim, decay in ((2, 0.01), (1, 0.0))
    ]
    text = torch.optim.AdamW(groups, eps=1e-6)
    for step, (progress, share) in enumerate([(0.1, 0.5), (0.2, 1), (0.8, 0.25), (0.6, 0.5)]):
        for number, pair in enumerate(zip(ours.parameters(), theirs.parameters(), strict=True)):
            gradient = torch.randn_like(pair[0]) * 10.0 ** -(number % 9)  # some are as small as epsilon
            for weight in pair:
                weight.grad = gradient.clone() if (number + step) % 4 else None
        for group in text.param_groups:
            group["lr"] = share * 0.04
        learner.optimizer.step(progress)
        main.step()
        text.step()
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-6, rtol=1e-6)
        if step == 1:  # checkpoints hold torch's layout
            learner.optimizer.load_state_dict([optimizer.state_dict()["state"] for optimizer in (main, text)])


def test_dropout_is_unbiased_and_seeded():
    masks = []
    for seed in 1, 1, 2:
        torch.manual_seed(seed)
        masks.append(Dropout(0.3)(torch.ones(1001, 501)))
    assert ((masks[0] == 0).float().mean(), masks[0].mean()) == pytest.approx((0.3, 1), abs=0.004)
    assert torch.equal(masks[0], masks[1])
    assert not torch.equal(masks[0], masks[2])


def test_attention_for_few_queries_equals_the_plain_form():
    attention = Attention(HamtConfig(width=12, heads=3)).eval()
    layout = PackedLayout(torch.arange(9) < torch.tensor([[9], [4]]))
    tokens = torch.randn(13, 12, requires_grad=True)
    queries, narrow = layout.narrow(tokens, torch.tensor([[True, False], [True, True]]))
    outputs = (
        attention.for_few(queries, narrow, tokens, layout),
        attention(queries, narrow, attention.keys(tokens, layout)),
    )
    inputs = [tokens, *attention.parameters()]
    gradients = [
        torch.autograd.grad(x.sin().mean(), inputs, retain_graph=True, materialize_grads=True) for x in outputs
    ]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("lengths", [torch.arange(70) % 20 + 1, torch.tensor([20]), torch.tensor([20, 19, 18, 12])])
@pytest.mark.parametrize("sharpness", [1, 4], ids=["untrained", "with strong gates"])
@pytest.mark.parametrize("span", [3, 1000])
def test_the_lstm_in_lanes_equals_torchs_packed_one(lengths, sharpness, span, monkeypatch):
    monkeypatch.setattr("waykeep.agents.lstm._SPAN", span)
    monkeypatch.setattr("waykeep.agents.lstm.is_large", lambda weight: True)
    lstm, inputs, layout = (
        BiLstm(6, 8),
        torch.randn(len(lengths), 20, 6),
        PackedLayout(torch.arange(20) < lengths[:, None]),
    )
    lstm.load_state_dict({name: weight * sharpness for name, weight in lstm.state_dict().items()})
    packed, (_, cells) = lstm(torch.nn.utils.rnn.pack_padded_sequence(inputs, lengths, True, enforce_sorted=False))
    results = [
        lstm.read(layout.pack(inputs), layout),
        (layout.pack(torch.nn.utils.rnn.pad_packed_sequence(packed, True)[0]), cells),
    ]
    gradients = [
        torch.autograd.grad(outputs.sin().mean() + cells.sin().mean(), list(lstm.parameters()))
        for outputs, cells in results
    ]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*gradients)


def test_the_average_weighs_late_updates_more_and_is_what_is_deployed(world, episodes):
    learner, seen = small_learner(world, episodes, average=True, recency=2), []
    for _ in range(3):
        learner.update(lambda: learner.losses(learner.lessons(learner.source(episodes, "test"))))
        seen.append(learner.agent.action.weight.detach().clone())
    torch.testing.assert_close(learner.deployed.action.weight, (seen[0] + 2 * seen[1] + 3 * seen[2]) / 6)
