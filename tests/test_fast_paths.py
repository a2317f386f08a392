"""The quick ways to compute give the plain ways' numbers."""

import pytest
import torch
from makers import AGENTS, small_agent
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from waykeep import products
from waykeep.agents import linear, postponing
from waykeep.agents.agent import select
from waykeep.agents.context import Context
from waykeep.agents.dropout import Dropout
from waykeep.agents.hamt import HamtConfig
from waykeep.agents.layout import PackedLayout
from waykeep.agents.linear import Linear, steady_weights
from waykeep.agents.lstm import BiLstm, lstm_step
from waykeep.agents.transformer import Attention
from waykeep.conformance.agents import varied_episodes
from waykeep.data.batches import Batch
from waykeep.editing.patches import Patches
from waykeep.experiments.machine import wants_bfloat16
from waykeep.rollout.loop import rollout
from waykeep.training.objectives import imitation_loss


@pytest.fixture(params=["plain", "turned", "onednn"][: 2 + torch.backends.mkldnn.is_available()])
def kernels(request, monkeypatch):
    monkeypatch.setattr(products, "prefers_onednn", lambda dtype: request.param == "onednn")
    monkeypatch.setattr(products, "prefers_turned", lambda dtype: request.param == "turned")


@pytest.fixture(params=["at the end", "on the way"])
def settling(request, monkeypatch):
    if request.param == "on the way":
        monkeypatch.setattr(postponing, "_MOST_ROWS", 5)


def recur(apply, start):
    """Use a layer once without gradients, then at three steps with ever fewer rows, and once for nothing."""
    with torch.no_grad():
        loss = apply(start).mean()
    values = start
    for rows in 6, 4, 1:
        values = apply(values[:rows]).tanh()
        loss = loss + values.square().mean()
    apply(values)
    return loss


@pytest.mark.parametrize("bias", [True, False])
def test_a_layer_used_at_every_step_gets_the_whole_gradient(bias, kernels, settling):
    layer, start = Linear(512, 512, bias), torch.randn(6, 3, 512, requires_grad=True)
    wanted = [start, *layer.parameters()]
    plain = recur(lambda values: F.linear(values, layer.weight, layer.bias), start)
    with steady_weights():
        quick = recur(layer, start)
    torch.autograd.grad(quick, start, retain_graph=True)  # a pass that leaves the weights out must leave no trace
    for loss in quick, recur(layer, start):
        assert_close(loss, plain)
        expected = torch.autograd.grad(plain, wanted, retain_graph=True)
        assert_close(torch.autograd.grad(loss, wanted), expected, atol=1e-8, rtol=1e-4)


def test_a_frozen_layer_passes_gradients_and_a_changed_one_is_read_anew(kernels):
    layer, values = Linear(512, 512).requires_grad_(False), torch.randn(4, 512, requires_grad=True)
    for _ in range(2):
        with steady_weights():
            [gradient] = torch.autograd.grad(layer(values).sum(), values)
        assert_close(gradient, layer.weight.sum(0).expand(4, -1))
        layer.weight = nn.Parameter(layer.weight.mul_(2), requires_grad=False)


@pytest.mark.parametrize("rows", [1, 7, 64, 131])
def test_an_evaluation_gets_the_plain_product_for_any_number_of_rows(rows, kernels):
    layer, values = Linear(520, 600), torch.randn(rows, 520)
    with torch.inference_mode(), steady_weights():
        for inputs in values, values.T.contiguous().T:
            assert_close(layer(inputs), F.linear(inputs, layer.weight, layer.bias))


def test_a_frozen_model_gives_its_own_outputs(kernels):
    model, values = nn.Sequential(nn.Linear(8, 16), nn.Dropout(), nn.Linear(16, 3, False)), torch.randn(5, 13, 8)
    plain = model.eval()(values)
    [expected] = torch.autograd.grad(model(values.requires_grad_()).sum(), values)
    quick = products.frozen(model.train())(values.detach())
    assert_close(quick, plain)
    assert not quick.requires_grad
    assert_close(torch.autograd.grad(model(values).sum(), values)[0], expected)


def test_dropout_draws_the_same_for_features_as_for_values_that_learn():
    values, dropped = torch.randn(100, 200), []
    for learns in False, True:
        torch.manual_seed(0)
        dropped.append(Dropout(0.25)(values.requires_grad_(learns)))
    assert_close(*dropped)
    kept = dropped[0] != 0
    assert kept.float().mean() == pytest.approx(0.75, abs=0.02)
    assert_close(dropped[0][kept], values[kept] / 0.75)


@pytest.mark.parametrize("rate", [0.001, 0.1, 0.3])
def test_dropout_has_its_rate_and_keeps_the_mean(rate):
    dropped = torch.stack([Dropout(rate)(torch.ones(20_000)) for _ in range(1000)])
    assert (dropped == 0).double().mean() == pytest.approx(rate, abs=3.5e-4)  # the nearest 256th is further off
    assert dropped.double().mean() == pytest.approx(1, abs=5e-4)


def test_the_lstm_in_bfloat16_stays_near_float32():
    torch.manual_seed(0)
    lstm, layout = BiLstm(32, 64), PackedLayout(torch.arange(40) < torch.tensor([40, 1, 9, 23, 5, 2])[:, None])
    tokens, results = torch.randn(80, 32), []
    for rough in False, True:
        with torch.autocast("cpu", torch.bfloat16, enabled=rough):
            outputs, cells = lstm.read(tokens, layout)
        gradients = torch.autograd.grad(outputs.sin().sum() + cells.sin().sum(), list(lstm.parameters()))
        results.append([outputs, cells, *gradients])
    for exact, rough in zip(*results, strict=True):
        assert rough.dtype == torch.float32
        assert (rough - exact).norm() < 0.02 * exact.norm()


def test_bfloat16_products_leave_float32_gradients(settling):
    layer, start = Linear(512, 512), torch.randn(6, 512)
    [exact] = torch.autograd.grad(recur(layer, start), layer.weight)
    with torch.autocast("cpu", torch.bfloat16), steady_weights():
        assert layer(start).dtype == torch.bfloat16
        loss = recur(layer, start)
    [rough] = torch.autograd.grad(loss, layer.weight)
    assert rough.dtype == torch.float32
    assert (rough - exact).norm() < 0.02 * exact.norm()


def test_an_lstm_step_is_torchs_own():
    cell, inputs, state = nn.LSTMCell(6, 8), torch.randn(5, 6), (torch.randn(5, 8), torch.randn(5, 8))
    gates = inputs @ cell.weight_ih.T + state[0] @ cell.weight_hh.T + cell.bias_ih + cell.bias_hh
    quick, plain = lstm_step(gates, state[1]), cell(inputs, state)
    assert_close(quick, plain)
    assert_close(*(torch.autograd.grad(sum(each).sum(), list(cell.parameters())) for each in (quick, plain)))


def test_joined_layers_learn_after_a_use_without_gradients():
    layers, values = [nn.Linear(3, 2), nn.Linear(3, 2)], torch.randn(4, 3)
    with steady_weights():
        with torch.no_grad():
            linear.side_by_side(layers, values)
        joined = linear.side_by_side(layers, values)
    assert_close(joined, torch.cat([layer(values) for layer in layers], 1))
    assert_close(torch.autograd.grad(joined.sum(), layers[1].weight)[0], values.sum(0).expand(2, -1))


def test_attending_at_every_step_gives_the_tokens_their_whole_gradient(settling):
    tokens, first = torch.randn(5, 7, 7, requires_grad=True), torch.randn(5, 7, requires_grad=True)
    mask = torch.arange(7) < torch.tensor([7, 2, 5, 1, 4])[:, None]

    def plainly(memory, query):
        own, real = memory
        return torch.einsum("rt,rtw->rw", (own @ query[..., None])[..., 0].where(real, -torch.inf).softmax(1), own)

    def gradients(memory, attend):
        query, loss = first, 0
        for going in [0, 1, 2, 3, 4], [0, 2, 4], [1, 2]:
            memory, query = select((memory, query), torch.tensor(going))
            query = attend(memory, query).tanh()
            loss = loss + query.square().sum()
        return torch.autograd.grad(loss, [tokens, first])

    assert_close(
        gradients(Context.of(tokens[mask], PackedLayout(mask)), Context.attend), gradients((tokens, mask), plainly)
    )


def logits_and_gradient(agent, world, episodes):
    walked = rollout(agent, world, Batch.of(varied_episodes(episodes)), "teacher")
    gradients = torch.autograd.grad(imitation_loss(walked), agent.policy_parameters(), materialize_grads=True)
    return walked.logits.nan_to_num(neginf=0.0), torch.cat([gradient.flatten() for gradient in gradients])


@pytest.mark.parametrize("name", AGENTS)
def test_the_branches_for_other_devices_give_the_cpus_numbers(name, world, episodes, monkeypatch):
    agent = small_agent(name, episodes, world.width, dropout=False)
    own = logits_and_gradient(agent, world, episodes)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    assert_close(logits_and_gradient(agent, world, episodes), own, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_in_bfloat16_stays_near_float32(name, world, episodes):
    torch.manual_seed(0)
    agent = small_agent(name, episodes, world.width, dropout=False)
    plain = logits_and_gradient(agent, world, episodes)
    with torch.autocast("cpu", torch.bfloat16):
        quick = logits_and_gradient(agent, world, episodes)
    for exact, rough in zip(plain, quick, strict=True):
        assert 0 < (rough - exact).norm() < 0.1 * exact.norm()


@pytest.mark.parametrize("length", [5, 300])
@pytest.mark.parametrize("rough", [False, True])
def test_attention_is_torchs_own_on_short_and_long_rows(length, rough):
    torch.manual_seed(0)
    attention, mask = (
        Attention(HamtConfig(width=12, heads=3)).eval(),
        torch.arange(length) < torch.tensor([[2], [length]]),
    )
    padded, layout = 3 * torch.randn(2, length, 12), PackedLayout(mask, rounded=True)
    parts = (
        layer(padded).unflatten(2, (3, 4)).transpose(1, 2)
        for layer in (attention.query, attention.key, attention.value)
    )
    mixed = F.scaled_dot_product_attention(*parts, mask[:, None, None]).transpose(1, 2).flatten(2)
    tokens = layout.pack(padded)
    with torch.autocast("cpu", torch.bfloat16, enabled=rough):
        quick = layout.pad(attention(tokens, layout, attention.keys(tokens, layout)))
    assert_close(quick[mask], attention.norm(padded + attention.out(mixed))[mask], atol=0.03 if rough else 1e-5, rtol=0)


def test_attention_that_gives_its_scores_has_the_fused_kernels_gradients():
    torch.manual_seed(0)
    attention = Attention(HamtConfig(width=12, heads=3)).eval()
    asking, told = (PackedLayout(torch.arange(n) < torch.tensor([[2], [n]]), rounded=True) for n in (3, 11))
    tokens, words, direction = asking.pack(torch.randn(2, 3, 12)), told.pack(torch.randn(2, 11, 12)), torch.randn(12)

    def gradients(attend):
        outputs = attend(tokens, asking, attention.keys(words, told))
        return torch.autograd.grad((outputs @ direction).square().sum(), list(attention.parameters()))

    assert_close(gradients(lambda *inputs: attention.with_scores(*inputs)[0]), gradients(attention))


def test_the_strongest_value_of_each_row_may_be_negative():
    layout, packed = PackedLayout(torch.arange(3) < torch.tensor([[3], [1]])), torch.tensor([[-3.0], [2], [1], [-5]])
    strongest = layout.strongest(packed.requires_grad_())
    assert strongest.tolist() == [[2], [-5]]
    assert torch.autograd.grad(strongest.sum(), packed)[0].tolist() == [[0], [1], [0], [1]]


@pytest.mark.parametrize(
    ("precision", "native", "width", "wanted"),
    [
        ("auto", True, 4500, torch.backends.mkldnn.is_available()),
        ("auto", True, 512, False),
        ("auto", False, 4500, False),
        ("fp32", True, 4500, False),
        ("bf16", False, 512, True),
    ],
)
def test_auto_precision_needs_the_instructions_and_a_large_agent(precision, native, width, wanted, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    assert wants_bfloat16(precision, nn.Linear(width, width)) == wanted


@pytest.mark.parametrize("block", [1, 6], ids=["noisy", "flat"])
def test_convolving_distinct_patches_equals_convolving_every_pixel(block):
    torch.manual_seed(0)
    labels = torch.randint(5, (3, 12 // block, 18 // block)).repeat_interleave(block, 1).repeat_interleave(block, 2)
    first, second = nn.Conv2d(5, 4, 3, padding=1).double(), nn.Conv2d(4, 2, 3, padding=1).double()
    near, classes = Patches(labels.byte()), torch.eye(5).double()
    far = Patches(near.numbers)
    quick = far.spread(far.convolve(second, near.convolve(first, classes).relu()))
    plain = second(first(classes[labels].permute(0, 3, 1, 2)).relu())
    weights = [*first.parameters(), *second.parameters()]
    torch.testing.assert_close(*([out, *torch.autograd.grad(out.sin().sum(), weights)] for out in (quick, plain)))
    windows = nn.functional.pad(labels, (2, 2, 2, 2), value=-1).unfold(1, 5, 1).unfold(2, 5, 1).reshape(-1, 25)
    assert far.numbers.max() + 1 == len(windows.unique(dim=0))
