"""LSTMs: one step, and both directions over sequences of different lengths."""

from bisect import bisect

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep.agents.layout import Layout
from waykeep.agents.linear import is_large
from waykeep.products import has_bfloat16
from waykeep.shapes import shapes_are_fixed

_GATES_AT_A_GAP = (-200.0, -40.0, 0.0, 60.0)  # added to the input, forget, cell and output gates
_GATES_AT_PADDING = (-200.0, 200.0, 0.0, 0.0)
_SPAN = 32  # steps in one call when training, since one huge workspace would rarely fit a gap in the heap


def lstm_step(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """Return the new output and cell, from the gates before their activations, in torch's order."""
    gates = gates.float()
    if gates.is_cuda:
        with torch.autocast("cuda", enabled=False):  # the cell's small changes would be rounded away
            return torch.ops.aten._thnn_fused_lstm_cell(gates, torch.zeros_like(gates), cell.float())[:2]
    admit, forget, new, show = gates.chunk(4, 1)
    cell = torch.addcmul(forget.sigmoid() * cell, admit.sigmoid(), new.tanh())
    return show.sigmoid() * cell.tanh(), cell


class BiLstm(nn.LSTM):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__(inputs, width // 2, batch_first=True, bidirectional=True)

    def read(self, tokens: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        """Return the outputs of packed tokens, packed too, and each direction's last cell [2, rows, width / 2]."""
        rough = torch.is_autocast_enabled("cpu") and has_bfloat16()  # only some processors have that kernel
        with torch.autocast(tokens.device.type, enabled=False):
            if shapes_are_fixed() or not tokens.is_cpu:
                return self._read_padded(tokens.float(), layout)
            return self._read_in_lanes(tokens.to(torch.bfloat16 if rough else torch.float32), layout.mask.sum(1))

    def _marking(self, gates: tuple[float, ...], like: Tensor) -> list[Tensor]:
        """Return the weights for inputs with one more channel, which adds these amounts to the gates."""
        column = torch.cat([like.new_full((self.hidden_size, 1), gate) for gate in gates])
        weights = [torch.cat([w, column], 1) if "weight_ih" in name else w for name, w in self.named_parameters()]
        return [weight.to(like.dtype) for weight in weights]

    def _read_padded(self, tokens: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        """One more input marks padding, where the gates just hold the cell. So no length has to reach the host."""
        inputs = torch.cat([layout.pad(tokens), ~layout.mask[..., None]], 2)
        weights = _in_one_block(self._marking(_GATES_AT_PADDING, tokens))
        zeros = tokens.new_zeros(2, len(inputs), self.hidden_size)
        outputs, _, cells = torch.lstm(inputs, (zeros, zeros), weights, True, 1, 0, torch.is_grad_enabled(), True, True)
        return layout.pack(outputs), cells

    def _read_in_lanes(self, tokens: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The CPU's fused kernel takes no packed input, so sequences queue in a few lanes, with gaps between them.

        One more input marks a gap. It shuts the input gate, opens the output gate, and leaves the forget gate at about
        1e-17. So the next sequence starts from nothing, and the gap's own output is the last cell times that gate.
        """
        starts, lanes, steps = _queue(lengths.tolist())
        ends, numbers = starts + lengths * lanes, torch.arange(len(tokens))
        along = (numbers - (lengths.cumsum(0) - lengths).repeat_interleave(lengths)) * lanes
        orders = starts.repeat_interleave(lengths) + along, (ends - lanes).repeat_interleave(lengths) - along
        rows = F.pad(tokens, (0, 1, 0, 1))
        rows[-1, -1] = 1  # the gap
        both, outputs, cells = self._marking(_GATES_AT_A_GAP, tokens), [], []
        for places, weights in zip(orders, (both[:4], both[4:]), strict=True):
            queued = places.new_full((steps * lanes,), len(tokens)).index_copy_(0, places, numbers)
            seen = self._one_way(rows.index_select(0, queued).view(steps, lanes, -1), weights).flatten(0, 1)
            wanted = seen.index_select(0, torch.cat([places, ends - lanes, ends])).float()
            output, last, at_gap = wanted.split([len(tokens), len(ends), len(ends)])
            outputs.append(output)
            cells.append(_last_cell(last, at_gap, *weights[1:]))
        return torch.cat(outputs, 1), torch.stack(cells)

    def _one_way(self, inputs: Tensor, weights: list[Tensor]) -> Tensor:
        state, outputs = [inputs.new_zeros(1, inputs.shape[1], self.hidden_size)] * 2, []
        for span in inputs.split(_SPAN if torch.is_grad_enabled() and is_large(weights[0]) else len(inputs)):
            output, *state = torch.lstm(span, state, weights, True, 1, 0, self.training, False, False)
            outputs.append(output)
        return torch.cat(outputs) if len(outputs) > 1 else outputs[0]


def _in_one_block(weights: list[Tensor]) -> list[Tensor]:
    """Return copies that lie as cuDNN wants them: both directions' matrices, and then their biases."""
    order = sorted(weights, key=lambda weight: -weight.ndim)
    parts = torch.cat([weight.flatten() for weight in order]).split([weight.numel() for weight in order])
    copies = dict(zip(order, parts, strict=True))
    return [copies[weight].view_as(weight) for weight in weights]


def _last_cell(last: Tensor, at_gap: Tensor, recurrent: Tensor, *biases: Tensor) -> Tensor:
    weight, bias, other = (part.chunk(4)[1].float() for part in (recurrent, *biases))
    return at_gap / (F.linear(last, weight, bias + other) + _GATES_AT_A_GAP[1]).sigmoid()


def _queue(lengths: list[int]) -> tuple[Tensor, int, int]:
    """Return where each sequence starts in [steps, lanes], flattened, and that shape. A gap follows each sequence."""
    waiting = sorted((length + 1, index) for index, length in enumerate(lengths))
    total, longest = sum(lengths) + len(lengths), waiting[-1][0]
    lanes = -(-total // longest)
    lanes -= lanes % 8 * (lanes > 16)  # sizes are rounded so that they recur, since each needs kernels of its own
    steps = max(longest, -(-total // lanes))
    steps += -steps % 4
    while (starts := _fill(waiting, lanes, steps)) is None:
        steps += 4
    return torch.tensor(starts), lanes, steps


def _fill(waiting: list[tuple[int, int]], lanes: int, steps: int) -> list[int] | None:
    """Each lane in turn takes the longest sequences that still fit. Return their starts, if all found room."""
    waiting, starts = list(waiting), [0] * len(waiting)
    for lane in range(lanes):
        step = 0
        while fitting := bisect(waiting, (steps - step, len(starts))):
            length, index = waiting.pop(fitting - 1)
            starts[index], step = step * lanes + lane, step + length
    return None if waiting else starts
