"""LSTMs: one step, and both directions over sequences of different lengths."""

import heapq

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from waykeep.agents.layout import Layout
from waykeep.agents.linear import is_small, linear
from waykeep.products import has_bfloat16
from waykeep.shapes import shapes_are_fixed

_GATES_AT_A_GAP = (-200.0, -40.0, 0.0, 60.0)  # added to the input, forget, cell and output gates
_GATES_AT_PADDING = (-200.0, 200.0, 0.0, 0.0)


class LstmCell(nn.LSTMCell):
    def forward(self, inputs: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        if is_small(self.weight_ih):
            return super().forward(inputs, state)
        seen, kept = linear(inputs, self.weight_ih, self.bias_ih), linear(state[0], self.weight_hh, self.bias_hh)
        if inputs.is_cuda:
            with torch.autocast("cuda", enabled=False):  # the cell's small changes would be rounded away
                return torch.ops.aten._thnn_fused_lstm_cell(seen.float(), kept.float(), state[1].float())[:2]
        admit, forget, new, show = (seen + kept).float().chunk(4, 1)
        cell = torch.addcmul(forget.sigmoid() * state[1], admit.sigmoid(), new.tanh())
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

    def _marking(self, gates: tuple[float, ...]) -> list[Tensor]:
        """Return the weights for inputs with one more channel, which adds these amounts to the gates."""
        column = torch.cat([next(self.parameters()).new_full((self.hidden_size, 1), gate) for gate in gates])
        return [torch.cat([w, column], 1) if "weight_ih" in name else w for name, w in self.named_parameters()]

    def _read_padded(self, tokens: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
        """One more input marks padding, where the gates just hold the cell. So no length has to reach the host."""
        inputs = torch.cat([layout.pad(tokens), ~layout.mask[..., None]], 2)
        weights = _in_one_block(self._marking(_GATES_AT_PADDING))
        zeros = tokens.new_zeros(2, len(inputs), self.hidden_size)
        outputs, _, cells = torch.lstm(inputs, (zeros, zeros), weights, True, 1, 0, torch.is_grad_enabled(), True, True)
        return layout.pack(outputs), cells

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
        weights = [weight.to(tokens.dtype) for weight in self._marking(_GATES_AT_A_GAP)]
        zeros = tokens.new_zeros(2, lanes, self.hidden_size)
        outputs = torch.lstm(inputs, (zeros, zeros), weights, True, 1, 0, self.training, True, False)[0].flatten(0, 1)

        ends = starts + lengths * lanes
        edges = [ends - lanes, ends, starts, starts - lanes]  # each direction's last token, and the gap after it
        wanted = outputs.index_select(0, torch.cat([places, *edges])).float()
        outputs, *seen = wanted.split([len(tokens), *map(len, edges)])
        forward, backward = [part.chunk(2, 1)[0] for part in seen[:2]], [part.chunk(2, 1)[1] for part in seen[2:]]
        return outputs, torch.stack([_last_cell(*forward, *weights[1:4]), _last_cell(*backward, *weights[5:])])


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
    """Deal sequences, longest first, to the emptiest lane. Return where each starts in [steps, lanes], flattened."""
    lanes = -(-(sum(lengths) + len(lengths)) // (max(lengths) + 1))
    lanes -= lanes % 8 * (lanes > 16)  # sizes are rounded so that they recur, since each needs kernels of its own
    free, starts = [(1, lane) for lane in range(lanes)], [0] * len(lengths)
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        step, lane = free[0]
        starts[index] = step * lanes + lane
        heapq.heapreplace(free, (step + lengths[index] + 1, lane))
    return torch.tensor(starts), lanes, max(free)[0] + -max(free)[0] % 4
