"""Random draws that are the same on every Python version and platform.

Python promises a stable sequence only for `Random.random()`, so everything derives from it by
basic arithmetic. `math`, `**` and `sum` are avoided: their last bits differ between C libraries
or Python versions.
"""

import random
from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class Chance:
    """One seeded stream of draws."""

    def __init__(self, seed: int) -> None:
        self.fraction = random.Random(seed).random

    def happens(self, probability: float) -> bool:
        return self.fraction() < probability

    def between(self, low: int, high: int) -> int:
        """Draw a whole number, either end included."""
        return low + int(self.fraction() * (high - low + 1))

    def around(self, mean: float, deviation: float) -> float:
        """Draw from a bell curve that ends three deviations from its mean."""
        return mean + deviation * 2 * (self.fraction() + self.fraction() + self.fraction() - 1.5)

    def pick(self, percentages: Mapping[T, int]) -> T:
        """Draw a key, given shares that add up to 100."""
        remaining = self.between(1, 100)
        for choice, share in percentages.items():
            remaining -= share
            if remaining <= 0:
                return choice
        raise ValueError("the shares add up to less than 100")
