"""Train the detector on simulated scenes: `python -m training.train OUTPUT_DIRECTORY`."""

import argparse
import multiprocessing
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from . import frontend
from .export import write_reference, write_weights
from .muon import Muon
from .network import Convolution, Network
from .simulator.scenes import FRAME_COUNT, Scene, simulate_scene

BATCH_SIZE, CROP_FRAMES = 12, 320
_INITIAL_SCENE_COUNT = 600
_LEARNING_RATE, _WARMUP_STEPS = 0.006, 50
_LOG_INTERVAL_STEPS = 500


def build_batch(rng: np.random.Generator, scenes: Sequence[Scene]) -> list[Tensor]:
    """Inputs, scale indices, targets and weights, from random crops with errors in their floors."""
    items = []
    for index in rng.integers(len(scenes), size=BATCH_SIZE).tolist():
        scale, levels_db, labels = scenes[index]
        start = rng.integers(FRAME_COUNT - CROP_FRAMES + 1)
        crop, bands = np.s_[start : start + CROP_FRAMES], np.arange(frontend.BAND_COUNT)
        knots_db = rng.normal(0.3, 0.7) + rng.exponential(0.7) * rng.normal(size=8)
        error_db = np.interp(bands, np.linspace(0, bands[-1], 8), knots_db).astype(np.float32)
        inputs = frontend.build_input(levels_db[crop] + error_db)
        targets = np.stack([labels.mask[crop], labels.onsets[crop]], axis=-1).astype(np.float32)
        items.append((inputs, scale.bias_index, targets, labels.weights[crop].astype(np.float32)))
    return [torch.from_numpy(np.array(column)) for column in zip(*items, strict=True)]


def compute_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    losses = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return 12 * (losses.sum(dim=-1) * weights).mean()


def generate_batches(
    scenes: Iterator[Scene], scene_count: int, step_count: int
) -> Iterator[list[Tensor]]:
    """The pool of scenes grows with each step, so training need not wait for the simulator."""
    rng, pool = np.random.default_rng(0), list[Scene]()
    for step in range(step_count):
        while len(pool) < min(_INITIAL_SCENE_COUNT + scene_count * step / step_count, scene_count):
            pool.append(next(scenes))
        yield build_batch(rng, pool)


def train_network(
    batches: Iterator[list[Tensor]], step_count: int, checkpoint_path: Path | None
) -> Network:
    torch.manual_seed(0)
    network = Network()
    kernels = [layer.weight for layer in network.layers[:-1] if isinstance(layer, Convolution)]
    others = [x for x in network.parameters() if all(x is not kernel for kernel in kernels)]
    muon, adam = Muon(kernels), torch.optim.Adam(others, betas=(0.9, 0.98), fused=True)
    losses, start_s = [], time.monotonic()
    for step, (inputs, scale_indices, targets, weights) in enumerate(batches):
        loss = compute_loss(network(inputs, scale_indices), targets, weights)
        network.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2)
        learning_rate = _LEARNING_RATE * min((step + 1) / _WARMUP_STEPS, 1 - step / step_count)
        adam.param_groups[0]["lr"] = learning_rate
        adam.step()
        muon.step(learning_rate)
        losses.append(loss.item())
        if (step + 1) % _LOG_INTERVAL_STEPS == 0:
            mean_loss, elapsed_s = (
                np.mean(losses[-_LOG_INTERVAL_STEPS:]),
                time.monotonic() - start_s,
            )
            print(f"step {step + 1}: loss {mean_loss:.4f} after {elapsed_s:.0f} s", flush=True)
            if checkpoint_path:
                torch.save(network.state_dict(), checkpoint_path)
    return network.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "output_directory", type=Path, help="receives weights.bin and reference.bin"
    )
    parser.add_argument("--steps", type=int, default=16_500)
    parser.add_argument("--scenes", type=int, default=26_500)
    parser.add_argument(
        "--checkpoint", type=Path, help="also save PyTorch's state here, as it goes"
    )
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    with multiprocessing.Pool(1) as workers:
        scenes = workers.imap(simulate_scene, range(arguments.scenes), chunksize=10)
        batches = generate_batches(scenes, arguments.scenes, arguments.steps)
        network = train_network(batches, arguments.steps, arguments.checkpoint)
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    write_weights(network, arguments.output_directory / "weights.bin")
    write_reference(network, arguments.output_directory / "reference.bin")


if __name__ == "__main__":
    main()
