"""The `device` and `precision` settings."""

import torch
from torch import nn

from waykeep import team
from waykeep.agents.linear import is_large
from waykeep.allocator import keep_freed_memory
from waykeep.errors import InputError
from waykeep.products import has_bfloat16

_BOUND_BY_PRODUCTS = 4_000_000  # weights in large layers; the paper's EnvDrop has 5.5 million
_AMPERE = (8, 0)  # the first NVIDIA GPUs with bfloat16


def prepare_device(name: str) -> torch.device:
    """Set this process up for tensor work, join any others under torchrun, and return its device."""
    keep_freed_memory()
    if name == "auto":
        return team.join(torch.device("cuda" if torch.cuda.is_available() else "cpu"))
    try:
        device = torch.zeros(1, dtype=torch.float64, device=name).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"device={name} cannot be used here ({cause}). Set device to cpu, cuda or auto.") from error
    return team.join(device)


def wants_bfloat16(precision: str, agent: nn.Module) -> bool:
    """`auto` asks for an agent whose time goes on large products, on a device with bfloat16 instructions."""
    if precision != "auto":
        return precision == "bf16"
    large = [weight for weight in agent.parameters() if is_large(weight)]
    if sum(weight.numel() for weight in large) < _BOUND_BY_PRODUCTS:
        return False
    if large[0].is_cuda:
        return torch.cuda.get_device_capability(large[0].device) >= _AMPERE
    return large[0].is_cpu and has_bfloat16()
