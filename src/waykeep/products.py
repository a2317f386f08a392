"""Matrix products by the quickest kernel that this processor has."""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_FEW = 128  # rows


def has_bfloat16() -> bool:
    processor = torch.cpu.get_capabilities()
    return torch.backends.mkldnn.is_available() and any(map(processor.get, ("avx512_bf16", "amx_bf16")))


@cache
def prefers_onednn(dtype: torch.dtype, few_rows: bool = False) -> bool:
    """Torch's float32 products come from MKL. On AMD's processors it leaves AVX-512 unused, and is slow on few rows."""
    if dtype != torch.float32:
        return dtype == torch.bfloat16 and has_bfloat16()
    processor = torch.cpu.get_capabilities()
    is_amd = "AMD" in processor.get("cpu_name", "")
    return torch.backends.mkldnn.is_available() and is_amd and (few_rows or processor.get("avx512_f", False))


def spare_rows(rows: int) -> int:
    """Return how many rows to add, so that shapes recur.

    oneDNN compiles a kernel for each new shape. That takes longer than the rows do, and each kernel keeps 0.6 MB.
    """
    return -rows % (8 if rows < 64 else max(16, 1 << rows.bit_length() - 5))


def packed(weight: Tensor) -> Tensor:
    """Return the weight in the blocks that oneDNN would otherwise copy it to for each product."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, _FEW) if prefers_onednn(weight.dtype) else weight


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `F.linear` of inputs [rows, width], for a weight and bias that need no gradient."""
    few_rows = inputs.shape[0] <= _FEW and weight.is_contiguous()
    # In bfloat16, `F.linear` is oneDNN's too, and it reads transposed inputs without a copy.
    is_transposed = inputs.dtype == torch.bfloat16 and not inputs.is_contiguous()
    is_quicker = inputs.is_cpu and prefers_onednn(weight.dtype, few_rows) and not is_transposed
    if weight.is_mkldnn or (is_quicker and not inputs.requires_grad):  # that kernel has no derivative
        return _by_onednn(inputs, weight, bias)
    return F.linear(inputs, weight, bias)


def frozen(model: nn.Module) -> Any:
    """Return a library's model fixed for inference in float32, with its linear layers going through `product`."""
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.forward = partial(_forward, layer)  # type: ignore[method-assign]
    return model.float().eval().requires_grad_(False)


def _forward(layer: nn.Linear, inputs: Tensor) -> Tensor:
    return product(inputs.reshape(-1, layer.in_features), layer.weight, layer.bias).view(*inputs.shape[:-1], -1)


def _by_onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    rows, width = inputs.shape
    if spare := spare_rows(rows):
        return _by_onednn(torch.cat([inputs, inputs.new_zeros(spare, width)]), weight, bias)[:rows]
    return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "")
