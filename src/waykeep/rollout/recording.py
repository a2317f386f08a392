"""Walks replayed as CUDA graphs.

A training walk is thousands of kernels that each take less time than Python needs to launch one. So the walker's
stretches are recorded once for each shape of batch, each with the trajectory and the backward pass of a walk that ends
there.
"""

from collections.abc import Hashable, Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn import functional as F

from waykeep.agents.agent import Agent, Follower
from waykeep.agents.parts import modules_of, weights_of
from waykeep.rollout.trajectory import Trajectory
from waykeep.rollout.walker import Plan, Walker
from waykeep.shapes import shapes_are_fixed
from waykeep.tapes import Replay, Tape
from waykeep.world.simulator import World

_TOKENS = 32  # instructions are padded to a multiple of this
_MOST_RECORDINGS = 32  # on a tape; further shapes are walked plainly
_MOST_TAPES = 2  # an update has a second rollout if only some batches have a dropout mask

_Inputs = Sequence[Any]  # token ids, their mask, and the plan's fields


class _Stretch(NamedTuple):
    walk: Replay
    goes_on: Tensor
    end: Replay
    trajectory: Trajectory
    backward: Replay
    given: list[Tensor]  # the gradients of the logits and the states, which `backward` reads
    found: dict[Tensor, Tensor]  # and those of the weights, which it writes


class Recorder:
    def __init__(self) -> None:
        self._lanes: list[_Lane] = []
        self._gradients: dict[Tensor, Tensor] = {}  # one place for each weight's, whichever recording finds it

    def replay(
        self, agent: Agent, world: World, plan: Plan, instructions: Sequence[str], look_ahead: bool
    ) -> Trajectory | None:
        """Return the walk, or None if it has to be walked plainly."""
        if not (shapes_are_fixed() and torch.is_grad_enabled() and world.is_on_device and isinstance(agent, Follower)):
            return None
        modules, weights = modules_of(agent), weights_of(agent)
        if not all(map(_is_plain, modules)) or not (lane := self._free_lane(world.graph.device)):
            return None
        ids, mask = agent.tokenize(instructions)
        spare = min(-ids.shape[1] % _TOKENS, agent.tokenizer.length - ids.shape[1])
        inputs = F.pad(ids, (0, spare)), F.pad(mask, (0, spare)), *plan
        key = (
            (world, look_ahead, torch.is_autocast_enabled(ids.device.type)),
            tuple(None if part is None else (part.shape, part.dtype) for part in inputs),
            tuple((module.training, vars(module).get("p")) for module in modules),
            tuple((weight.data_ptr(), weight.requires_grad) for weight in weights),
        )
        if key not in lane.recordings:
            if len(lane.recordings) == _MOST_RECORDINGS:
                return None
            self._gradients |= {w: torch.empty_like(w) for w in weights if w.requires_grad and w not in self._gradients}
            lane.recordings[key] = _Recording(lane.tape, agent, world, inputs, look_ahead, self._gradients)
        return lane.recordings[key].replay(inputs, lane.claim())

    def _free_lane(self, device: torch.device) -> "_Lane | None":
        if len(self._lanes) < _MOST_TAPES and not any(lane.is_free() for lane in self._lanes):
            self._lanes.append(_Lane(device))
        return next((lane for lane in self._lanes if lane.is_free()), None)


def _is_plain(module: nn.Module) -> bool:
    """A replay runs no Python, so it would ignore whatever hooks and users' own modules do besides tensor work."""
    has_hooks = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks
    return type(module).__module__.startswith(("waykeep.", "torch.nn.")) and not has_hooks


class _Lane:
    """Recordings on one tape. They share memory, so none may replay while another's backward pass is to come."""

    def __init__(self, device: torch.device) -> None:
        self.tape = Tape(device)
        self.recordings: dict[Hashable, _Recording] = {}
        self._claim: StorageWeakRef | None = None

    def claim(self) -> Tensor:
        """Return a token that holds the lane for as long as autograd keeps it."""
        token = torch.empty(1)
        self._claim = StorageWeakRef(token.untyped_storage())
        return token

    def is_free(self) -> bool:
        return self._claim is None or self._claim.expired()


class _Recording:
    def __init__(
        self, tape: Tape, agent: Follower, world: World, inputs: _Inputs, look_ahead: bool, places: dict[Tensor, Tensor]
    ) -> None:
        self._inputs = [None if part is None else part.clone() for part in inputs]
        self._world = world  # a replay reads its tables, but does not keep them alive
        fixed: _Inputs = self._inputs

        def begin(twin: Follower) -> Walker:
            return Walker(world, Plan(*fixed[2:]), twin, twin.read(*fixed[:2]), look_ahead)

        def end(walker: Walker) -> tuple[Trajectory, list[Tensor]]:
            walked = walker.trajectory()
            return walked, [torch.zeros_like(walked.logits), torch.zeros_like(walked.states)]

        def backward(twin: Follower, walked: Trajectory, given: list[Tensor]) -> dict[Tensor, Tensor]:
            learnt = {w: own for w, own in zip(agent.parameters(), twin.parameters(), strict=True) if w.requires_grad}
            with torch.autocast(world.graph.device.type, enabled=False):
                outputs = walked.logits, walked.states
                parts = torch.autograd.grad(outputs, [*learnt.values()], given, retain_graph=True, allow_unused=True)
            found = {weight: part for weight, part in zip(learnt, parts, strict=True) if part is not None}
            torch._foreach_copy_([places[weight] for weight in found], [*found.values()])
            return {weight: places[weight] for weight in found}

        def rehearse() -> None:
            walker = begin(twin := _twin(agent))
            for stretch in walker.stretches():
                stretch()
            backward(twin, *end(walker))

        with tape.recording(rehearse):
            self._begin, walker = tape.record(partial(begin, twin := _twin(agent)))
            self._stretches = []
            for stretch in walker.stretches():
                walking = tape.record(stretch)
                ending, (walked, given) = tape.record(partial(end, walker))
                returning, found = tape.record(partial(backward, twin, walked, given))
                walked = replace(walked, logits=walked.logits.detach(), states=walked.states.detach())
                self._stretches.append(_Stretch(*walking, ending, walked, returning, given, found))

    def replay(self, inputs: _Inputs, token: Tensor) -> Trajectory:
        _fill(self._inputs, inputs)
        self._begin()
        for stretch in self._stretches:
            stretch.walk()
            if not stretch.goes_on:
                break
        stretch.end()
        steps = (part.clone() for part in [*vars(stretch.trajectory).values()][:-2])
        return Trajectory(*steps, *_Replayed.apply(self, stretch, token, *stretch.found))


def _twin(agent: Follower) -> Follower:
    """Return an agent on the same weights with its own nodes in autograd, which would tie other streams to ours."""
    shared = {id(weight): nn.Parameter(weight.data, weight.requires_grad) for weight in agent.parameters()}
    return deepcopy(agent, shared | {id(agent.tokenizer): agent.tokenizer})


def _fill(places: Iterable[Tensor | None], values: Iterable[Tensor]) -> None:
    for place, value in zip(places, values, strict=True):
        if place is not None:
            place.copy_(value)


class _Replayed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recording: _Recording, stretch: _Stretch, token: Tensor, *_: Tensor) -> tuple[Tensor, Tensor]:
        ctx.recording, ctx.stretch = recording, stretch  # the backward pass reads the recording's inputs
        ctx.save_for_backward(token)
        return stretch.trajectory.logits.clone(), stretch.trajectory.states.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        _ = ctx.saved_tensors  # raises autograd's usual error if the lane has been given up
        _fill(ctx.stretch.given, gradients)
        ctx.stretch.backward()
        return None, None, None, *torch._foreach_mul([*ctx.stretch.found.values()], 1)  # copies, in a few kernels
