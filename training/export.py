"""Writes a network's weights for the Rust core, and the outputs that the core must reproduce."""

from pathlib import Path

import numpy as np
import torch

from . import frontend
from .network import STRIDE_FRAMES, Convolution, Network

# The test of `rust/src/detect/learned/network.rs` has the same sizes.
_REFERENCE_WINDOW_LENGTH, _REFERENCE_FRAME_COUNT = 176, 80


@torch.no_grad()
def write_weights(network: Network, path: Path) -> None:
    """Little-endian 32-bit floats, as `Convolution::read` takes them, normalisation included."""
    parameters = []
    for layer in network.layers:
        assert isinstance(layer, Convolution)
        weight, bias = layer.weight.T, layer.row_bias.data
        if norm := layer.normalisation:
            assert norm.running_mean is not None
            assert norm.running_var is not None
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            weight, bias = weight * gain, bias + norm.bias - gain * norm.running_mean
        parameters += [weight.flatten(), bias.flatten()]
    path.write_bytes(torch.cat(parameters).numpy().astype("<f4").tobytes())


@torch.no_grad()
def write_reference(network: Network, path: Path) -> None:
    """Little-endian 32-bit floats: a sweep in noise, and then its logits at each scale."""
    length = (_REFERENCE_FRAME_COUNT + 1) * _REFERENCE_WINDOW_LENGTH // 2
    positions = np.linspace(-1, 1, length)
    sweep = np.sin(0.5 * length * (positions + 0.3 * positions**2)) * np.exp(-20 * positions**2)
    samples = (3 + 5 * sweep + np.random.default_rng(0).normal(size=length)).astype(np.float32)
    # The core has no frame that overhangs the start, and pads the end with silence.
    powers = frontend.compute_band_powers(samples, _REFERENCE_WINDOW_LENGTH)[1:]
    levels_db = frontend.compute_levels_db(powers, frontend.estimate_floor(powers))
    levels_db = np.pad(levels_db, ((0, -len(levels_db) % STRIDE_FRAMES), (0, 0)))
    inputs = torch.from_numpy(frontend.build_input(levels_db))
    scale_indices = torch.arange(len(frontend.SCALES))
    logits = network(inputs.repeat(len(scale_indices), 1, 1, 1), scale_indices)[:, : len(powers)]
    path.write_bytes(np.append(samples, logits.numpy()).astype("<f4").tobytes())
