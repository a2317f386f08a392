"""The resumable loop that trains everything but the agent: the speaker, the style networks and SPADE."""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from waykeep import team
from waykeep.errors import InputError
from waykeep.files import cache_entry
from waykeep.progress import note, track
from waykeep.seeds import seed_for
from waykeep.states import load_state, save_state

Gradient = dict[nn.Parameter, Tensor]  # a missing entry is zero

CHECKPOINT_SECONDS = 120.0


def gradient_of(loss: Tensor, parameters: Sequence[nn.Parameter]) -> Gradient:
    """Return the loss's gradient, averaged over the team."""
    loss.backward(inputs=list(parameters))
    found = {parameter: parameter.grad for parameter in parameters if parameter.grad is not None}
    for parameter in found:
        parameter.grad = None
    return team.mean_gradient(parameters, found)


def offer(gradient: Gradient, groups: Iterable[Sequence[nn.Parameter]], clip: float, losses: Tensor) -> Tensor:
    """Hand the optimiser a gradient, clipped by group. Return the team's losses, and then each group's norm."""
    for parameter, part in gradient.items():
        parameter.grad = part
    norms = [_clip(group, clip or torch.inf)[None] for group in groups if group]
    return team.mean(torch.cat([losses.detach(), *norms]))


def finite(values: Tensor) -> list[float]:
    if not values.isfinite().all():
        raise InputError(
            "The loss or its gradient is not finite, so training stopped before applying it, and the last checkpoint "
            "is kept. Start again with a lower learning_rate."
        )
    return values.tolist()


def _clip(group: Sequence[nn.Parameter], limit: float) -> Tensor:
    """Return the gradient's norm. `clip_grad_norm_` would pass over the whole gradient again even to scale it by 1."""
    norm = nn.utils.get_total_norm([p.grad for p in group if p.grad is not None], foreach=True)
    if not norm.is_cpu or norm > limit:  # waiting for a GPU's answer would take longer than the pass
        nn.utils.clip_grads_with_norm_(group, limit, norm, foreach=True)
    return norm


def descend(optimizer: Optimizer, loss: Tensor, clip: float = 0.0) -> None:
    """Take one step. Each of the optimiser's parameter groups is clipped apart."""
    groups = [group["params"] for group in optimizer.param_groups]
    finite(offer(gradient_of(loss, [parameter for group in groups for parameter in group]), groups, clip, loss[None]))
    optimizer.step()
    optimizer.zero_grad()


def fit(
    checkpoint: Path,
    network: nn.Module,
    optimizers: Sequence[Optimizer],
    step: Callable[[int], None],
    updates: int,
    seed: int,
    what: str,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
) -> None:
    """Call `step` with each update's number that the checkpoint has not reached, and leave the network in eval mode."""
    done, saved_at = 0, time.monotonic()
    if team.agreed(checkpoint.exists()):
        state = load_state(checkpoint)
        network.load_state_dict(state["network"])
        for optimizer, saved in zip(optimizers, state["moments"], strict=True):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": {int(key): saved[key] for key in saved}})
        done = state["done"]
    network.train()
    for update in track(range(done, updates), what):
        torch.manual_seed(seed_for(seed, what, update) + team.rank())
        step(update)
        if time.monotonic() - saved_at >= checkpoint_seconds:
            moments = [optimizer.state_dict()["state"] for optimizer in optimizers]
            save_state(checkpoint, {"network": network.state_dict(), "moments": moments, "done": update + 1})
            saved_at = time.monotonic()
    network.eval()


def trained_once(kind: str, made_from: object, train: Callable[[Path, Path], None]) -> Path:
    """Return the cached file of a trained network. If it is not there, `train(file, checkpoint)` writes it."""
    folder = cache_entry(kind, made_from)
    file, checkpoint = folder / f"{kind}.safetensors", folder / "checkpoint.safetensors"
    with team.sole_writer(folder, patient=True):
        if not team.agreed(file.exists()):
            note(f"Training {file}")
            train(file, checkpoint)
        if team.leads():
            checkpoint.unlink(missing_ok=True)
    return file
