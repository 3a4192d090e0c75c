"""How good the labels are, from photos that a person checked."""

import math
from collections import Counter
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

Z = NormalDist().inv_cdf(0.975)
SHOWN = 10  # confusions in the report


def wilson(right: int, total: int) -> tuple[float, float]:
    """The 95% interval of a share. Unlike the usual ± formula, it holds near 0 and 1, and for few photos."""
    centre = (right + Z**2 / 2) / (total + Z**2)
    half = Z * math.sqrt(right * (total - right) / total + Z**2 / 4) / (total + Z**2)
    return max(0.0, centre - half), min(1.0, centre + half)


@dataclass(frozen=True)
class Check:
    truth: list[Any]  # of each checked photo that counts
    predicted: list[Any]
    taught: int  # checked photos that do not count, since they are among the first examples
    elsewhere: int  # checked pictures that are not among the labelled photos

    @property
    def total(self) -> int:
        return len(self.truth)

    @property
    def right(self) -> int:
        return self.total - self.confusions.total()

    @property
    def accuracy(self) -> float:
        """From 0 to 1, or NaN if no photo counts."""
        return self.right / self.total if self.total else math.nan

    @property
    def interval(self) -> tuple[float, float]:
        return wilson(self.right, self.total) if self.total else (0.0, 1.0)

    @property
    def confusions(self) -> Counter[tuple[Any, Any]]:
        """(true label, label given) -> photos."""
        return Counter(pair for pair in zip(self.truth, self.predicted) if pair[0] != pair[1])

    def __str__(self) -> str:
        low, high = self.interval
        lines = [
            f"Checked: {self.right} of {self.total} right, {self.accuracy:.1%} (95% interval {low:.1%} to "
            f"{high:.1%}). That holds for the other photos only if these were a random sample."
            if self.total
            else "Checked: no photo counts, so the accuracy is not known."
        ]
        sizes = Counter(self.truth)
        for (true, given), count in self.confusions.most_common(SHOWN):
            lines.append(f"  {true} was labelled {given}: {count} of {sizes[true]}")
        if len(self.confusions) > SHOWN:
            lines.append(f"  and {len(self.confusions) - SHOWN} rarer confusions")
        if self.taught:
            lines.append(f"Left out, since they are examples: {self.taught}.")
        if self.elsewhere:
            lines.append(f"Left out, since they are not among the labelled photos: {self.elsewhere}.")
        return "\n".join(lines)
