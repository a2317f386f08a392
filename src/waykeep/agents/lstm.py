"""LSTMs: one step, and both directions over sequences of different lengths."""

from bisect import bisect

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from waykeep.agents.layout import Layout
from waykeep.agents.linear import is_large
from waykeep.products import has_bfloat16

_GATES_AT_A_GAP = (-200.0, -40.0, 0.0, 60.0)  # added to the input, forget, cell and output gates
_SPAN = 32  # steps in one call when training, since one huge workspace would rarely fit a gap in the heap


def lstm_step(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """Return the new output and cell, from the gates before their activations, in torch's order."""
    admit, forget, new, show = gates.float().chunk(4, 1)
    cell = torch.addcmul(forget.sigmoid() * cell, admit.sigmoid(), new.tanh())
    return show.sigmoid() * cell.tanh(), cell


class BiLstm(nn.LSTM):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__(inputs, width // 2, batch_first=True, bidirectional=True)

    def read(self, tokens: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        """Return the outputs of packed tokens, packed too, and each direction's last cell [2, rows, width / 2]."""
        lengths = layout.mask.sum(1).cpu()
        if tokens.is_cpu:
            dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") and has_bfloat16() else torch.float32
            with torch.autocast("cpu", enabled=False):  # only some processors have the bfloat16 kernel
                return self._read_in_lanes(tokens.to(dtype), lengths)
        outputs, (_, cells) = self(pack_padded_sequence(layout.pad(tokens), lengths, True, enforce_sorted=False))
        return layout.pack(pad_packed_sequence(outputs, batch_first=True)[0]), cells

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
        outputs, cells = [], []
        for places, weights in zip(orders, self._lane_weights(tokens.dtype), strict=True):
            queued = places.new_full((steps * lanes,), len(tokens)).index_copy_(0, places, numbers)
            seen = self._one_way(rows.index_select(0, queued).view(steps, lanes, -1), weights).flatten(0, 1)
            wanted = seen.index_select(0, torch.cat([places, ends - lanes, ends])).float()
            output, last, at_gap = wanted.split([len(tokens), len(ends), len(ends)])
            outputs.append(output)
            cells.append(_last_cell(last, at_gap, *weights[1:]))
        return torch.cat(outputs, 1), torch.stack(cells)

    def _lane_weights(self, dtype: torch.dtype) -> tuple[list[Tensor], list[Tensor]]:
        """Return each direction's weights, with those of the input that marks a gap."""
        at_gap = torch.tensor(_GATES_AT_A_GAP).repeat_interleave(self.hidden_size)[:, None]
        weights = [torch.cat([w, at_gap], 1) if "weight_ih" in name else w for name, w in self.named_parameters()]
        weights = [weight.to(dtype) for weight in weights]
        return weights[:4], weights[4:]

    def _one_way(self, inputs: Tensor, weights: list[Tensor]) -> Tensor:
        state, outputs = [inputs.new_zeros(1, inputs.shape[1], self.hidden_size)] * 2, []
        for span in inputs.split(_SPAN if torch.is_grad_enabled() and is_large(weights[0]) else len(inputs)):
            output, *state = torch.lstm(span, state, weights, True, 1, 0, self.training, False, False)
            outputs.append(output)
        return torch.cat(outputs) if len(outputs) > 1 else outputs[0]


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
