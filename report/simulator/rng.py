"""Repeatable random numbers. They use only the generator's raw output, which is the same on every Python."""

import random

# Kubernetes leaves vowels and look-alike digits out of generated names.
_NAME_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"


class Rng:
    """A random stream for one purpose, so that changing one workload does not change the others."""

    def __init__(self, seed: int, purpose: str) -> None:
        self._source = random.Random(f"{seed}/{purpose}")
        self.fraction = self._source.random

    def between(self, low: int, high: int) -> int:
        """Return a number from `low` to `high`, both included."""
        return low + int(self.fraction() * (high - low + 1))

    def skewed(self, low: int, high: int) -> int:
        """Return a number that is mostly near `low` but has a long tail, as delays do."""
        return low + int(self.fraction() * self.fraction() * (high - low + 1))

    def chance(self, probability: float) -> bool:
        return self.fraction() < probability

    def hex(self, digits: int) -> str:
        return f"{self._source.getrandbits(4 * digits):0{digits}x}"

    def uid(self) -> str:
        digits = self.hex(30)
        return f"{digits[:8]}-{digits[8:12]}-4{digits[12:15]}-a{digits[15:18]}-{digits[18:]}"

    def name_suffix(self, length: int = 5) -> str:
        return "".join([_NAME_ALPHABET[int(self.fraction() * len(_NAME_ALPHABET))] for _ in range(length)])
