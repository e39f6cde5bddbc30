"""The detector's network in PyTorch. `rust/src/detect/learned/network.rs` runs the same layers."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .frontend import SCALES

# An output cell covers this many frames and rows.
CELL_FRAMES, CELL_ROWS = 4, 4
# The number of input frames must be a multiple of this.
STRIDE_FRAMES = 32


class Convolution(nn.Module):
    """A convolution over time and frequency, with a bias for each scale and row."""

    def __init__(
        self,
        channels: tuple[int, int],
        kernel: tuple[int, int],
        row_count: int,
        stride: tuple[int, int] = (1, 1),
        dilation: int = 1,
        gain: float | None = 1,
    ) -> None:
        """`gain` is that of batch normalisation at the start, or `None` for no normalisation."""
        super().__init__()
        self.kernel, self.stride, self.dilation = kernel, stride, (dilation, 1)
        self.padding = (
            (dilation * (kernel[0] - 1) + 2 - stride[0]) // 2,
            (kernel[1] + 1 - stride[1]) // 2,
        )
        fan_in = channels[0] * kernel[0] * kernel[1]
        self.weight = nn.Parameter(torch.randn(channels[1], fan_in) / fan_in**0.5)
        self.row_bias = nn.Parameter(torch.zeros(len(SCALES), 1, row_count, channels[1]))
        self.normalisation = nn.BatchNorm2d(channels[1]) if gain else None
        if self.normalisation and gain:
            nn.init.constant_(self.normalisation.weight, gain)

    def forward(self, values: Tensor, scale_indices: Tensor) -> Tensor:
        weight = self.weight.view(len(self.weight), *self.kernel, -1).permute(0, 3, 1, 2)
        values = functional.conv2d(values, weight, None, self.stride, self.padding, self.dilation)
        if self.normalisation:
            values = self.normalisation(values)
        return values + self.row_bias[scale_indices].permute(0, 3, 1, 2)


class Network(nn.Module):
    """A U-Net. It gives two logits for each frame and row: that it is in a call, and an onset."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            [
                Convolution((3, 16), (4, 6), 20, (2, 4), gain=None),
                Convolution((16, 32), (4, 3), 10, (2, 2)),
                Convolution((32, 32), (4, 3), 5, (2, 2)),
                *_create_block(1),
                *_create_block(2),
                Convolution((32, 64), (4, 5), 1, (4, 5)),
                Convolution((64, 64), (3, 1), 1),
                Convolution((64, 64), (3, 1), 1, dilation=2),
                Convolution((64, 32), (1, 1), 1, gain=0.5),
                *_create_block(4),
                *_create_block(1),
                Convolution((32, 32), (1, 1), 5),
                Convolution((32, 32), (3, 1), 10),
                Convolution((32, 32), (1, 3), 10, gain=None),
            ]
        )
        with torch.no_grad():
            self.layers[-1].get_parameter("weight").mul_(0.2)
            self.layers[-1].get_parameter("row_bias").sub_(3)

    def forward(self, inputs: Tensor, scale_indices: Tensor) -> Tensor:
        """From batch by frames by bands by 3 channels, to batch by frames by rows by 2 logits."""
        layers = iter(self.layers)

        def apply_layer(values: Tensor, skip: Tensor | None = None) -> Tensor:
            values = next(layers)(values, scale_indices)
            if skip is not None:
                is_coarser = values.shape != skip.shape
                values = skip + (
                    functional.interpolate(values, skip.shape[2:]) if is_coarser else values
                )
            return values.relu_()

        def apply_blocks(values: Tensor) -> Tensor:
            for _ in range(2):
                values = apply_layer(apply_layer(values), values)
            return values

        fine = apply_layer(apply_layer(inputs.permute(0, 3, 1, 2)))
        middle = apply_blocks(apply_layer(fine))
        coarse = apply_layer(apply_layer(apply_layer(middle)))
        middle = apply_blocks(apply_layer(coarse, middle))
        hidden = apply_layer(apply_layer(middle, fine))
        cells: Tensor = next(layers)(hidden, scale_indices).permute(0, 2, 3, 1)
        cells = torch.unflatten(cells, 3, (CELL_FRAMES, CELL_ROWS, 2)).transpose(2, 3)
        return cells.flatten(3, 4).flatten(1, 2)


def _create_block(dilation: int) -> list[Convolution]:
    return [
        Convolution((32, 32), (3, 1), 5, dilation=dilation),
        Convolution((32, 32), (1, 3), 5, gain=0.3),
    ]
