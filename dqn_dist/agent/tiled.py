"""The same function as `QNetwork`, arranged for speed.

A frame is kept as 21×21 tiles of 4×4 pixels. The first layer, 8×8 with stride 4 over 4 channels,
is then 2×2 with stride 1 over 64 channels, a shape that CPUs and tensor cores are far better at.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from dqn_dist.agent.network import QNetwork
from dqn_dist.messages import HISTORY, SIDE

TILE = 4
GRID = SIDE // TILE
CHANNELS = HISTORY * TILE * TILE
_CACHED_STACKS = 32  # as many as stay in the CPU's cache as float32


def tile(frames: Tensor) -> Tensor:
    """Bytes (..., 84, 84) to bytes (..., 7056), tile by tile."""
    rows = frames.view(torch.int32).view(-1, GRID, TILE, GRID)  # a tile's row moves as one word
    return rows.transpose(2, 3).contiguous().view(torch.uint8).view(*frames.shape[:-2], -1)


def to_input(stacks: Tensor, dtype: torch.dtype) -> Tensor:
    """Tiled bytes (batch, 4, 7056) to (batch, 64, 21, 21), channels last, still from 0 to 255."""
    tiles = stacks.view(torch.complex128)  # not numbers: a tile's 16 bytes move as one element
    pixels = tiles.transpose(1, 2).contiguous().view(torch.uint8).view(-1, GRID, GRID, CHANNELS)
    out = torch.empty_like(pixels, dtype=dtype)
    if pixels.is_cpu and dtype != torch.float32:
        # Torch converts bytes to bfloat16 one at a time, but has vector code to and from float32.
        for part, source in zip(*(x.split(_CACHED_STACKS) for x in (out, pixels)), strict=True):
            part.copy_(source.float())
    else:
        out.copy_(pixels)
    return out.permute(0, 3, 1, 2)


class TiledNetwork:
    """Computes a network's Q-values from `to_input`. Gradients flow back to the network.

    It holds converted weights, so make a new one whenever the network changes. The output layer
    stays in float32, because bfloat16 cannot tell most actions' values apart.
    """

    def __init__(self, network: QNetwork, dtype: torch.dtype) -> None:
        first, *others = network.convs
        kernels = (first.weight / 255).view(-1, HISTORY, 2, TILE, 2, TILE)
        kernels = kernels.permute(0, 1, 3, 5, 2, 4).reshape(-1, CHANNELS, 2, 2)
        layers: list[tuple[Tensor, Any, tuple[int, ...]]] = [(kernels, first.bias, (1, 1))]
        layers += [(conv.weight, conv.bias, conv.stride) for conv in others]
        self._convs = [
            (weight.to(dtype, memory_format=torch.channels_last), bias.to(dtype), stride)
            for weight, bias, stride in layers
        ]
        self._fc = network.fc.weight.to(dtype), network.fc.bias.to(dtype)
        self._head = network.head.weight, network.head.bias

    def __call__(self, x: Tensor) -> Tensor:
        for weight, bias, stride in self._convs:
            x = F.conv2d(x, weight, bias, stride).relu_()
        hidden = F.linear(x.flatten(1), *self._fc).relu_()
        return F.linear(hidden.float(), *self._head)


class PackedNetwork(TiledNetwork):
    """For acting on an x86 CPU, in batches of about `batch_size`. It has no gradients.

    oneDNN rearranges a layer's weights on every call, which is much of the cost of a small batch.
    This has it do so once, through the operators that `torch.compile` uses for frozen networks.
    """

    def __init__(self, network: QNetwork, dtype: torch.dtype, batch_size: int) -> None:
        super().__init__(network, dtype)
        ops, side = torch.ops.mkldnn, GRID
        for i, (weight, bias, stride) in enumerate(self._convs):
            shape = batch_size, weight.shape[1], side, side
            packed = ops._reorder_convolution_weight(weight, (0, 0), stride, (1, 1), 1, shape)
            self._convs[i] = packed, bias, stride
            side = (side - weight.shape[2]) // stride[0] + 1
        self._fc = ops._reorder_linear_weight(self._fc[0], batch_size), self._fc[1]

    @staticmethod
    def supports(dtype: torch.dtype) -> bool:
        cpu, has_onednn = torch.cpu, torch.backends.mkldnn.is_available()
        native = dtype == torch.float32 or cpu._is_avx512_bf16_supported()
        return has_onednn and cpu._is_avx2_supported() and native

    def __call__(self, x: Tensor) -> Tensor:
        ops, relu = torch.ops.mkldnn, ("relu", (), "")
        for weight, bias, stride in self._convs:
            x = ops._convolution_pointwise(x, weight, bias, (0, 0), stride, (1, 1), 1, *relu)
        return F.linear(ops._linear_pointwise(x.flatten(1), *self._fc, *relu).float(), *self._head)
