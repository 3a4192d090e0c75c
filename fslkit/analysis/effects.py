"""What a difference in accuracy is worth, given the noise of the episodes and of the training seed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fslkit.errors import FslkitError
from fslkit.models.catalogue import MODELS
from fslkit.results import Result, gaps, interval

Seeds = Mapping[int | None, Result]  # training seed -> result. A model that was not trained has None.


@dataclass(frozen=True, repr=False)
class Effect:
    """A mean, in points of accuracy, with two 95% intervals that answer different questions."""

    mean: float
    episodes: float  # would other test episodes change it?
    seeds: float  # would another training seed? NaN where there is a single one, and 0 where none matters.

    @classmethod
    def of(cls, values: np.ndarray) -> "Effect":
        """From values [seeds, episodes]."""
        seeds = interval(values.mean(1)) if len(values) > 1 else np.nan
        return cls(float(values.mean()), interval(values.mean(0)), seeds)

    @classmethod
    def between(cls, a: Seeds, b: Seeds) -> "Effect":
        """a minus b, paired by episode and by training seed. A single result is paired with every seed."""
        if len(a) == 1 or len(b) == 1:
            pairs = [(ours, theirs) for ours in a.values() for theirs in b.values()]
        elif not (pairs := [(a[seed], b[seed]) for seed in a if seed in b]):
            raise FslkitError("These results share no training seed, so they cannot be paired.")
        effect = cls.of(np.stack([gaps(*pair) for pair in pairs]))
        seeded = [side for side in (a, b) if not all(map(_needs_no_seed, side.values()))]
        if not seeded:
            return cls(effect.mean, effect.episodes, 0.0)
        return cls(effect.mean, effect.episodes, effect.seeds if min(map(len, seeded)) > 1 else np.nan)

    @property
    def verdict(self) -> str:
        if abs(self.mean) <= self.episodes:
            return "within episode noise"
        if np.isnan(self.seeds):
            return "beyond episode noise; seed noise unknown"
        return "within seed noise" if abs(self.mean) <= self.seeds else "beyond noise"


def _needs_no_seed(result: Result) -> bool:
    name = result.facts["model"]
    return "training" not in result.facts and not (name in MODELS and MODELS[name].trains)


def by_variant(results: Iterable[Result], shot: int) -> dict[str, dict[int | None, Result]]:
    """Label -> training seed -> result."""
    found: dict[str, dict[int | None, Result]] = {}
    for result in results:
        if result.facts["shot"] == shot:
            seed = result.facts["training"]["seed"] if "training" in result.facts else None
            found.setdefault(result.facts["label"], {})[seed] = result
    return found


def accuracies(results: Iterable[Result], shot: int = 1) -> pd.DataFrame:
    """Each label's mean accuracy, its interval over episodes, and its standard deviation over seeds."""
    rows = {}
    for name, runs in by_variant(results, shot).items():
        values = np.stack([run.accuracies for run in runs.values()])
        rows[name] = [values.mean(), interval(values.mean(0)), pd.Series(values.mean(1)).std(), len(runs)]
    return pd.DataFrame.from_dict(rows, "index", columns=["accuracy", "± episodes", "sd of seeds", "runs"])


def differences(
    results: Iterable[Result], against: Mapping[str, Sequence[str]], shot: int = 1
) -> pd.DataFrame:
    """Each label minus each of those that it is set `against`."""
    found, rows = by_variant(results, shot), {}
    for name, runs in found.items():
        for other in filter(found.__contains__, against[name]):
            effect = Effect.between(runs, found[other])
            rows[f"{name} minus {other}"] = [effect.mean, effect.episodes, effect.seeds, effect.verdict]
    return pd.DataFrame.from_dict(rows, "index", columns=["points", "± episodes", "± seeds", "verdict"])
