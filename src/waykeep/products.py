"""Matrix products by the quickest kernel that this processor has."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_Kernel = Callable[[Tensor, Tensor, Tensor | None], Tensor]

_PACKED_ROWS = 128
_MOST_TURNED_ROWS = 512


def has_bfloat16() -> bool:
    processor = torch.cpu.get_capabilities()
    return torch.backends.mkldnn.is_available() and any(map(processor.get, ("avx512_bf16", "amx_bf16")))


def _is_amd() -> bool:
    return "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")


def _has_avx512() -> bool:
    return torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx512_f", False)


@cache
def prefers_onednn(dtype: torch.dtype) -> bool:
    """Torch's float32 products come from MKL, which leaves AVX-512 unused on AMD's processors."""
    if dtype != torch.float32:
        return dtype == torch.bfloat16 and has_bfloat16()
    return _is_amd() and _has_avx512()


@cache
def prefers_turned(dtype: torch.dtype) -> bool:
    """On AMD's other processors, MKL multiplies a few columns up to half again as fast as a few rows."""
    return dtype == torch.float32 and torch.backends.mkl.is_available() and _is_amd() and not prefers_onednn(dtype)


def spare_rows(rows: int) -> int:
    """Return how many rows to add, so that shapes recur.

    oneDNN compiles a kernel for each new shape. That takes longer than the rows do, and each kernel keeps 0.6 MB.
    MKL is quicker on round numbers too.
    """
    return -rows % (8 if rows < 64 else max(16, 1 << rows.bit_length() - 5))


def packed(weight: Tensor) -> Tensor:
    """Return the weight in the blocks that oneDNN would otherwise copy it to for each product.

    With Intel's AVX-512 that beats MKL on few rows, but only an evaluation uses a weight often enough to repay it.
    """
    is_evaluated = weight.dtype == torch.float32 and torch.is_inference_mode_enabled() and _has_avx512()
    is_onednns = weight.is_cpu and (is_evaluated or prefers_onednn(weight.dtype))
    return torch.ops.mkldnn._reorder_linear_weight(weight, _PACKED_ROWS) if is_onednns else weight


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `F.linear` of inputs [rows, width], for a weight and bias that need no gradient."""
    kernel = _by_onednn if weight.is_mkldnn else _quicker_kernel(inputs, weight)
    if kernel is None:
        return F.linear(inputs, weight, bias)
    rows, width = inputs.shape
    if spare := spare_rows(rows):
        return kernel(torch.cat([inputs, inputs.new_zeros(spare, width)]), weight, bias)[:rows]
    return kernel(inputs, weight, bias)


def frozen(model: nn.Module) -> Any:
    """Return a library's model fixed for inference in float32, with its linear layers going through `product`."""
    for layer in model.modules():
        if type(layer) is nn.Linear:
            layer.forward = partial(_forward, layer)  # type: ignore[method-assign]
    return model.float().eval().requires_grad_(False)


def _forward(layer: nn.Linear, inputs: Tensor) -> Tensor:
    return product(inputs.reshape(-1, layer.in_features), layer.weight, layer.bias).view(*inputs.shape[:-1], -1)


def _quicker_kernel(inputs: Tensor, weight: Tensor) -> _Kernel | None:
    """Return what beats `F.linear` here, if anything does."""
    if not inputs.is_cpu or inputs.requires_grad:  # these kernels have no derivative
        return None
    # In bfloat16, `F.linear` is oneDNN's too, and it reads transposed inputs without a copy.
    is_transposed = inputs.dtype == torch.bfloat16 and not inputs.is_contiguous()
    if prefers_onednn(weight.dtype) and not is_transposed:
        return _by_onednn
    fewest = 1 if weight.is_contiguous() else 9  # a transposed weight times 8 columns takes a very slow path
    if prefers_turned(weight.dtype) and inputs.is_contiguous() and fewest <= len(inputs) <= _MOST_TURNED_ROWS:
        return _turned
    return None


def _by_onednn(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "")


def _turned(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    outputs = (weight @ inputs.T).T
    return outputs.contiguous() if bias is None else torch.add(outputs, bias, out=outputs.new_empty(outputs.shape))
