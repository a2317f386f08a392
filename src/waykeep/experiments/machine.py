"""The `device` and `precision` settings."""

import torch

from waykeep import team
from waykeep.errors import InputError


def pick_device(name: str) -> torch.device:
    """Return this process's device. Under torchrun, it joins the others first."""
    if name == "auto":
        return team.join(torch.device("cuda" if torch.cuda.is_available() else "cpu"))
    try:
        device = torch.zeros(1, dtype=torch.float64, device=name).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"device={name} cannot be used here ({cause}). Set device to cpu, cuda or auto.") from error
    return team.join(device)


def wants_bfloat16(precision: str, device: torch.device) -> bool:
    return precision == "bf16"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=wants_bfloat16(precision, device))
