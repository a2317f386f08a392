"""Making tensors again in the backward pass frees their memory and changes no number."""

from contextlib import nullcontext

import pytest
import torch
from makers import AGENTS, small_agent
from torch.multiprocessing.reductions import StorageWeakRef
from torch.testing import assert_close

from waykeep.agents import dropout, linear
from waykeep.agents.hamt import HamtConfig
from waykeep.agents.layout import Layout
from waykeep.agents.remaking import remade, remaking
from waykeep.agents.transformer import Layer
from waykeep.conformance.agents import varied_episodes
from waykeep.data.batches import Batch
from waykeep.rollout.loop import rollout
from waykeep.training.objectives import imitation_loss


def test_a_remade_tensor_is_freed_and_its_views_come_back():
    values, weight = torch.randn(4, 6, requires_grad=True), torch.randn(4, 2, requires_grad=True)
    with remaking():
        large = remade(lambda: values.repeat(1, 2))
        loss = (large[:, 3:].T @ weight).exp().sum()
    storage = StorageWeakRef(large.untyped_storage())
    del large
    assert storage.expired()
    expected = torch.autograd.grad((values.repeat(1, 2)[:, 3:].T @ weight).exp().sum(), [values, weight])
    for _ in range(2):
        assert_close(torch.autograd.grad(loss, [values, weight], retain_graph=True), expected, rtol=0, atol=0)


def test_a_result_that_is_never_differentiated_is_freed():
    with remaking():
        result = torch.randn(3, requires_grad=True).exp()
    storage = StorageWeakRef(result.untyped_storage())
    del result
    assert storage.expired()


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.parametrize("layers", ["small", "large", "bfloat16"])
def test_an_agents_gradients_are_those_of_keeping_everything(name, layers, world, episodes, monkeypatch):
    def gradients():
        torch.manual_seed(0)
        with torch.autocast("cpu", enabled=layers == "bfloat16"):
            walked = rollout(agent, world, Batch.of(varied_episodes(episodes[::2])), "teacher", one_pass=False)
        return torch.autograd.grad(imitation_loss(walked), agent.policy_parameters(), materialize_grads=True)

    monkeypatch.setattr(dropout, "_FEW", 0)
    if layers == "large":
        monkeypatch.setattr(linear, "_LARGE", 0)
    agent = small_agent(name, episodes, world.width)
    found = gradients()
    monkeypatch.setattr(torch.autograd.graph, "saved_tensors_hooks", lambda *_: nullcontext())
    assert_close(found, gradients(), rtol=0, atol=0)


def test_a_layers_output_is_freed_once_the_next_has_read_it(monkeypatch):
    monkeypatch.setattr(linear, "_LARGE", 0)
    layer, layout = Layer(HamtConfig(width=8, heads=2, feed_forward=16)), Layout(torch.ones(2, 3, dtype=bool))
    first = layer(torch.randn(6, 8), layout)
    second, storage = layer(first, layout), StorageWeakRef(first.untyped_storage())
    del first
    assert second.requires_grad
    assert storage.expired()


def test_a_remade_tensor_that_is_changed_before_its_use_is_kept_as_it_is():
    values, weight = torch.randn(3), torch.randn(3, requires_grad=True)
    with remaking():
        loss = remade(lambda: values * 2).add_(1) @ weight
    assert_close(torch.autograd.grad(loss, weight)[0], values * 2 + 1)


def test_changing_a_kept_tensor_is_an_error():
    values, weight = torch.randn(3), torch.randn(3, requires_grad=True)
    with remaking():
        loss = values @ weight
    values.add_(1)
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()
