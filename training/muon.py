"""Muon (Jordan et al. 2024): momentum whose update is orthogonalised.

PyTorch's own iterates in bfloat16, which takes a fifth of each training step on most CPUs.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM, _WEIGHT_DECAY = 0.95, 0.03
_NEWTON_SCHULZ_COEFFICIENTS, _ITERATION_COUNT = (3.4445, -4.775, 2.0315), 5
# The RMS of an update, which matches AdamW's.
_UPDATE_RMS = 0.2


class Muon:
    def __init__(self, matrices: Sequence[Tensor]) -> None:
        self._matrices = matrices
        self._velocities = [torch.zeros_like(matrix) for matrix in matrices]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for matrix, velocity in zip(self._matrices, self._velocities, strict=True):
            assert matrix.grad is not None
            velocity.lerp_(matrix.grad, 1 - _MOMENTUM)
            update = _orthogonalise(matrix.grad.lerp(velocity, _MOMENTUM))
            matrix.mul_(1 - learning_rate * _WEIGHT_DECAY)
            matrix.sub_(update, alpha=learning_rate * _UPDATE_RMS * max(matrix.shape) ** 0.5)


def _orthogonalise(matrix: Tensor) -> Tensor:
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATION_COUNT):
        gram = matrix @ matrix.T
        polynomial = gram.addmm(gram, gram, beta=cubic, alpha=quintic)
        matrix = matrix.addmm(polynomial, matrix, beta=linear)
    return matrix
