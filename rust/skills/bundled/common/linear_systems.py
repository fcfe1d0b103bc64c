"""Solves symmetric positive definite systems by Cholesky's method."""

import math
from collections.abc import Iterable, Sequence
from operator import mul

Matrix = list[list[float]]


def dot(left: Iterable[float], right: Iterable[float]) -> float:
    return float(sum(map(mul, left, right)))


def factorise(matrix: Matrix) -> Matrix:
    """Only the lower triangle of `matrix` is read."""
    lower: Matrix = []
    for i, source in enumerate(matrix):
        row: list[float] = []
        for j in range(i):
            row.append((source[j] - dot(row, lower[j])) / lower[j][j])
        lower.append([*row, math.sqrt(source[i] - dot(row, row))])
    return lower


def solve(lower: Matrix, target: Sequence[float]) -> list[float]:
    result: list[float] = []
    for row, value in zip(lower, target, strict=True):
        result.append((value - dot(row, result)) / row[-1])
    for i in reversed(range(len(lower))):
        result[i] /= lower[i][i]
        for j in range(i):
            result[j] -= lower[i][j] * result[i]
    return result
