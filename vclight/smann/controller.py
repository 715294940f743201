"""The SMANN's controller: an LSTM over the frames of a window."""

from collections.abc import Callable

from torch import Tensor, nn

from vclight.smann.encoder import FEATURE_DIM


def step_lstm(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 8: return the new hidden state and cell, [B, M] each, from the previous `cell`.

    `gates`, [B, 4 * M], has the pre-activations in the order forget, input, output, candidate.
    """
    width = cell.shape[-1]
    forget_gate, input_gate, output_gate = gates[:, : 3 * width].sigmoid().chunk(3, -1)
    cell = forget_gate * cell + input_gate * gates[:, 3 * width :].tanh()
    return output_gate * cell.tanh(), cell


class Controller(nn.Module):
    """An LSTM whose gates are an MLP of the frame's features, the hidden state and the last memory read.

    The MLP's first layer is a sum of three projections, so the caller applies `frame_projection` once per frame
    instead of once per window that contains it.

    Args:
        feature_count: The size of a frame's features.
        width: The size of the hidden state, M.
        read_width: The size of a memory read, or 0 for no feedback from memory.
        hidden_layers: The number of hidden layers in the MLP.
    """

    def __init__(self, feature_count: int, width: int, read_width: int, hidden_layers: int) -> None:
        super().__init__()
        sizes = [FEATURE_DIM] * hidden_layers + [4 * width]
        self.frame_projection = nn.Linear(feature_count, sizes[0])
        self.state_projection = nn.Linear(width, sizes[0], bias=False)
        self.read_projection = nn.Linear(read_width, sizes[0], bias=False) if read_width else None
        self.hidden_layers = nn.ModuleList(nn.Linear(FEATURE_DIM, size) for size in sizes[1:])
        if hidden_layers:
            # The default initialization shrinks the activations at each layer, until a deep MLP ignores its input.
            for layer in (self.frame_projection, *self.hidden_layers):
                nn.init.kaiming_normal_(layer.get_parameter("weight"), nonlinearity="relu")

    def forward(self, projected_frames: Tensor, read_memory: Callable[[Tensor], Tensor]) -> Tensor:
        """Eq. 2: return the last hidden state, [B, M]. The hidden state, the cell and the read start at zero.

        Args:
            projected_frames: The output of `frame_projection`, [B, window, features].
            read_memory: Maps a hidden state [B, M] to a read [B, read_width].
        """
        hidden = projected_frames.new_zeros(projected_frames.shape[0], self.state_projection.in_features)
        cell = hidden
        for step, gates in enumerate(projected_frames.unbind(1)):
            if step:
                gates = gates + self.state_projection(hidden)
                if self.read_projection is not None:
                    gates = gates + self.read_projection(read_memory(hidden))
            for layer in self.hidden_layers:
                gates = layer(gates.relu())
            hidden, cell = step_lstm(gates, cell)
        return hidden
