"""LSTMs: one step, and both directions over sequences of different lengths."""

import heapq

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from waykeep.agents.layout import Layout
from waykeep.agents.linear import is_large, linear
from waykeep.products import has_bfloat16

_GATES_AT_A_GAP = (-200.0, -40.0, 0.0, 60.0)  # added to the input, forget, cell and output gates


class LstmCell(nn.LSTMCell):
    def forward(self, inputs: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        if not is_large(self.weight_ih):
            return super().forward(inputs, state)
        gates = linear(inputs, self.weight_ih, self.bias_ih) + linear(state[0], self.weight_hh, self.bias_hh)
        admit, forget, new, show = gates.float().chunk(4, 1)
        cell = torch.addcmul(forget.sigmoid() * state[1], admit.sigmoid(), new.tanh())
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
        firsts = lengths.cumsum(0) - lengths
        places = (starts - firsts * lanes).repeat_interleave(lengths) + torch.arange(len(tokens)) * lanes
        gap = F.pad(tokens.new_ones(1), (self.input_size, 0))
        inputs = gap.repeat(steps * lanes, 1).index_copy_(0, places, F.pad(tokens, (0, 1))).view(steps, lanes, -1)
        at_gap = torch.tensor(_GATES_AT_A_GAP).repeat_interleave(self.hidden_size)[:, None]
        weights = [torch.cat([w, at_gap], 1) if "weight_ih" in name else w for name, w in self.named_parameters()]
        weights = [weight.to(tokens.dtype) for weight in weights]
        zeros = tokens.new_zeros(2, lanes, self.hidden_size)
        outputs = torch.lstm(inputs, (zeros, zeros), weights, True, 1, 0, self.training, True, False)[0]

        ends = starts + lengths * lanes
        edges = [ends - lanes, ends, starts, starts - lanes]  # each direction's last token, and the gap after it
        wanted = outputs.flatten(0, 1).index_select(0, torch.cat([places, *edges])).float()
        outputs, *seen = wanted.split([len(tokens), *map(len, edges)])
        forward, backward = [part.chunk(2, 1)[0] for part in seen[:2]], [part.chunk(2, 1)[1] for part in seen[2:]]
        return outputs, torch.stack([_last_cell(*forward, *weights[1:4]), _last_cell(*backward, *weights[5:])])


def _last_cell(last: Tensor, at_gap: Tensor, recurrent: Tensor, *biases: Tensor) -> Tensor:
    weight, bias, other = (part.chunk(4)[1].float() for part in (recurrent, *biases))
    return at_gap / (F.linear(last, weight, bias + other) + _GATES_AT_A_GAP[1]).sigmoid()


def _queue(lengths: list[int]) -> tuple[Tensor, int, int]:
    """Deal sequences, longest first, to the emptiest lane. Return where each starts in [steps, lanes], flattened."""
    lanes = -(-(sum(lengths) + len(lengths)) // (max(lengths) + 1))
    lanes -= lanes % 8 * (lanes > 16)  # sizes are rounded so that they recur, since each needs kernels of its own
    free, starts = [(1, lane) for lane in range(lanes)], [0] * len(lengths)
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        step, lane = free[0]
        starts[index] = step * lanes + lane
        heapq.heapreplace(free, (step + lengths[index] + 1, lane))
    steps = max(free)[0]
    return torch.tensor(starts), lanes, steps + -steps % 4
