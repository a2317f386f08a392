"""LSTMs: one step, and both directions over sequences of different lengths."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from waykeep.agents.linear import is_large, linear

_GROUP = 32  # sequences of like length that run together
_SATURATED = 30.0  # enough for float32, and short of products that underflow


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

    def read(self, inputs: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return outputs [rows, longest, width], zero on padding, and each direction's last cell [2, rows, width/2]."""
        lengths = mask.sum(1).cpu()
        if inputs.device.type == "cpu":
            return self._read_padded(inputs, mask, lengths)
        outputs, (_, cells) = self(pack_padded_sequence(inputs, lengths, batch_first=True, enforce_sorted=False))
        return pad_packed_sequence(outputs, batch_first=True)[0], cells

    def _read_padded(self, inputs: Tensor, mask: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The CPU's fused kernel takes no packed input, so padding is made harmless instead.

        One more input marks it, and shuts the input gate and opens the forget gate: the cell passes through unchanged.
        """
        gates = torch.tensor([-_SATURATED, _SATURATED, 0, 0]).repeat_interleave(self.hidden_size)[:, None]
        weights = [
            torch.cat([w, gates], 1) if name.startswith("weight_ih") else w for name, w in self.named_parameters()
        ]
        marked = torch.cat([inputs, ~mask[..., None]], 2)
        order = lengths.argsort(descending=True, stable=True)
        groups = -(-len(order) // _GROUP)
        outputs, cells = [], []
        for rows, group in zip(order.chunk(groups), marked.index_select(0, order).chunk(groups), strict=True):
            longest, zeros = int(lengths[rows[0]]), inputs.new_zeros(2, len(rows), self.hidden_size)
            with torch.autocast("cpu", enabled=False):  # not every processor has the bfloat16 kernel
                output, _, cell = torch.lstm(
                    group[:, :longest], (zeros, zeros), weights, True, 1, 0, self.training, True, True
                )
            outputs.append(F.pad(output, (0, 0, 0, mask.shape[1] - longest)))
            cells.append(cell)
        back = order.argsort()
        return torch.cat(outputs).index_select(0, back) * mask[..., None], torch.cat(cells, 1).index_select(1, back)
