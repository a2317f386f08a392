"""An agent's modules and weights. Torch builds each one's name on the way, which takes a tenth of a GPU's update."""

from torch import nn


def modules_of(agent: nn.Module) -> list[nn.Module]:
    found = [agent]
    for module in found:
        found += [child for child in module._modules.values() if child is not None]
    return found


def weights_of(agent: nn.Module) -> list[nn.Parameter]:
    found = {id(weight): weight for module in modules_of(agent) for weight in module._parameters.values()}
    return [weight for weight in found.values() if weight is not None]
