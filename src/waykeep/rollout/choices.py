"""Who picks each action: a teacher, the agent's sample, the agent's best guess, or a given list.

All four become a script [episodes, steps] of actions and codes, so batches that choose differently can share a rollout.
"""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from waykeep import team
from waykeep.data.batches import Batch
from waykeep.rollout.teachers import Teacher, teacher_actions
from waykeep.world.graph import Graph

Choose = Literal["teacher", "sample", "greedy"] | Tensor
GREEDY, SAMPLE, UNUSED = -1, -2, -3


def script(graph: Graph, batch: Batch, choose: Choose, steps: int, teacher: Teacher = "reference") -> Tensor:
    """Return the script, on the host. Given actions must reach STOP or the step limit; what follows STOP is ignored."""
    if isinstance(choose, Tensor):
        actions = choose.cpu()[:, :steps]
    elif choose == "teacher":
        actions = torch.from_numpy(teacher_actions(graph, batch.paths(graph), teacher, steps))
    else:
        actions = torch.full((len(batch), steps), {"sample": SAMPLE, "greedy": GREEDY}[choose])
    return F.pad(actions, (0, steps - actions.shape[1]), value=UNUSED)


def needs_agent(script: Tensor) -> bool:
    return bool(((script == GREEDY) | (script == SAMPLE)).any())


def sampling_noise(script: Tensor, candidates: int, generator: torch.Generator | None) -> Tensor | None:
    """Return Gumbel noise [episodes, steps, candidates] where the script samples: under it, an argmax is a sample.

    Each process draws for the whole team's rows and takes its own, so the walks do not depend on the team's size.
    """
    if not (script == SAMPLE).any():
        return None
    shape = (len(script) * team.size(), script.shape[1], candidates)
    uniform = torch.rand(shape, generator=generator, device=script.device)[team.rank() :: team.size()]
    return -(-uniform.clamp(min=1e-30).log()).log() * (script == SAMPLE)[..., None]


def pick(cue: Tensor, logits: Tensor, noise: Tensor | None) -> Tensor:
    """Return each row's action from its entry in the script."""
    logits = logits.detach() if noise is None else logits.detach() + noise[:, : logits.shape[1]]
    return cue.where(cue >= 0, logits.argmax(1))
