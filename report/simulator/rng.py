"""Chance that repeats. Only the generator's raw output is used: its other methods change with Python."""

import random

# Kubernetes leaves vowels and look-alike digits out of generated names.
_NAME_CHARACTERS = "bcdfghjklmnpqrstvwxz2456789"


class Rng:
    """One stream for each purpose, so that a change to one workload leaves the others' luck alone."""

    def __init__(self, seed: int, purpose: str) -> None:
        self._source = random.Random(f"{seed}/{purpose}")
        self.fraction = self._source.random

    def between(self, low: int, high: int) -> int:
        """Both ends included."""
        return low + int(self.fraction() * (high - low + 1))

    def skewed(self, low: int, high: int) -> int:
        """Mostly near `low`, with a tail, as delays are."""
        return low + int(self.fraction() * self.fraction() * (high - low + 1))

    def chance(self, probability: float) -> bool:
        return self.fraction() < probability

    def hex(self, digits: int) -> str:
        return f"{self._source.getrandbits(4 * digits):0{digits}x}"

    def uid(self) -> str:
        digits = self.hex(30)
        return f"{digits[:8]}-{digits[8:12]}-4{digits[12:15]}-a{digits[15:18]}-{digits[18:]}"

    def suffix(self, length: int = 5) -> str:
        return "".join([_NAME_CHARACTERS[int(self.fraction() * 27)] for _ in range(length)])
