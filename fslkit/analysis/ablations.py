"""Grids of variants that share their episodes, and what their differences are worth."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fslkit.data.datasets import Dataset
from fslkit.data.episodes import check_episode
from fslkit.errors import FslkitError, check_name
from fslkit.evaluation import evaluate
from fslkit.models.registry import build, default_settings, lookup
from fslkit.results import Result, gaps, interval
from fslkit.training import train


class Variant(NamedTuple):
    model: str
    settings: dict[str, Any]
    against: tuple[str, ...] = ()  # the variants that it is compared with


def _sweep(setting: str, usual: int) -> dict[str, Variant]:
    against = (f"{setting}={usual}",)
    return {f"{setting}={n}": Variant("grcd", {setting: n}, against * (n != usual)) for n in (1, 2, 3, 4)}


MODULES = ("rfsr", "casa", "feam")
GRIDS = {
    "grcd": {  # its Table 5, and three checks that the paper lacks
        "frozen": Variant("frozen-swin", {}),
        "M1": Variant("grcd", {"variant": "M1"}, ("frozen",)),
        "M2-open": Variant("grcd", {"variant": "M2", "gate": False}, ("M1",)),
        "M2": Variant("grcd", {"variant": "M2"}, ("M1", "M2-open")),
        "M3": Variant("grcd", {"variant": "M3"}, ("M2",)),
        "M4-inductive": Variant("grcd", {"inductive": True}, ("M3",)),
        "M4": Variant("grcd", {}, ("M3", "M4-inductive", "frozen")),
    },
    "grcd-depths": _sweep("blocks", 3) | _sweep("iterations", 2) | _sweep("patch_depth", 2),  # its Fig. 7
    "rrnet": {  # its Table 3, with all eight combinations
        "+".join(on).upper() or "BiFRN": Variant(
            "rrnet", {m: m in on for m in MODULES}, ("BiFRN",) * bool(on)
        )
        for count in range(4)
        for on in combinations(MODULES, count)
    },
}


def ablate(
    grid: str,
    data: Dataset,
    variants: Sequence[str] = (),
    seeds: Sequence[int] = (0,),
    shots: Sequence[int] = (1, 5),
    **changes: Any,
) -> list[Result]:
    """Train the variants, all by default, with each seed, and test them on the same episodes.

    `changes` apply to every run. Runs are kept in the cache, so a repeated call goes on where it stopped.
    """
    check_name("grid", grid, GRIDS)
    for name in variants:
        check_name("variant", name, GRIDS[grid])
    if fixed := sorted(set(changes) & {key for one in GRIDS[grid].values() for key in one.settings}):
        raise FslkitError(
            f"The {grid} grid sets {', '.join(fixed)} itself. Choose among its variants instead."
        )
    if not seeds or len(set(seeds)) < len(seeds):
        raise FslkitError(f"Give one or more different seeds, not {list(seeds)}.")
    for shot in shots:
        check_episode(data.test, 5, shot, data.test.query)
    results = []
    for seed in seeds:
        for name in dict.fromkeys(variants or GRIDS[grid]):
            model, settings, _ = GRIDS[grid][name]
            if lookup(model).trains:
                subject: Any = train(model, data, seed=seed, **changes, **settings)
            elif seed == seeds[0]:
                subject = build(model, **{k: v for k, v in changes.items() if k in default_settings(model)})
            else:
                continue
            results += [evaluate(subject, data.test, shot=k).named(name) for k in shots]
    return results


@dataclass(frozen=True, repr=False)
class Effect:
    """A mean, in points of accuracy, with two 95% intervals that answer different questions."""

    mean: float
    episodes: float  # would other test episodes change it?
    seeds: float  # would another training seed? NaN with a single one.

    @classmethod
    def of(cls, values: np.ndarray) -> "Effect":
        """From values [seeds, episodes]."""
        return cls(
            values.mean(), interval(values.mean(0)), interval(values.mean(1)) if len(values) > 1 else np.nan
        )

    @property
    def verdict(self) -> str:
        if abs(self.mean) <= self.episodes:
            return "within episode noise"
        if np.isnan(self.seeds):
            return "beyond episode noise; seed noise unknown"
        return "within seed noise" if abs(self.mean) <= self.seeds else "beyond noise"


def by_variant(results: Iterable[Result], shot: int) -> dict[str, dict[int | None, Result]]:
    """Label -> training seed -> result. A model that needs no training has the seed None."""
    found: dict[str, dict[int | None, Result]] = {}
    for result in results:
        if result.facts["shot"] == shot:
            found.setdefault(result.facts["label"], {})[result.facts.get("training", {}).get("seed")] = result
    return found


def accuracies(results: Iterable[Result], shot: int = 1) -> pd.DataFrame:
    """Each variant's mean accuracy, its interval over episodes, and its standard deviation over seeds."""
    rows = {}
    for name, runs in by_variant(results, shot).items():
        values = np.stack([run.accuracies for run in runs.values()])
        rows[name] = [values.mean(), interval(values.mean(0)), pd.Series(values.mean(1)).std(), len(runs)]
    return pd.DataFrame.from_dict(rows, "index", columns=["accuracy", "± episodes", "sd of seeds", "runs"])


def effects(grid: str, results: Iterable[Result], shot: int = 1) -> pd.DataFrame:
    """The grid's comparisons, paired by episode and by training seed."""
    found, rows = by_variant(results, shot), {}
    for name, runs in found.items():
        for other in filter(found.__contains__, GRIDS[grid][name].against):
            rivals = {seed: found[other].get(seed) or found[other].get(None) for seed in runs}
            effect = Effect.of(np.stack([gaps(runs[seed], rival) for seed, rival in rivals.items() if rival]))
            rows[f"{name} minus {other}"] = [effect.mean, effect.episodes, effect.seeds, effect.verdict]
    return pd.DataFrame.from_dict(rows, "index", columns=["points", "± episodes", "± seeds", "verdict"])
