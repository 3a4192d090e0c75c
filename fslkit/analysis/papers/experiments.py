"""Which results belong together: one model's training seeds, and one ablation's variants."""

import json
from collections.abc import Iterable

from fslkit.analysis import ledger
from fslkit.analysis.papers.names import is_variant
from fslkit.results import Result


def _conditions(result: Result) -> str:
    """All that must be equal for two results to be averaged or compared, apart from the model."""
    facts, training = result.facts, result.facts.get("training")
    test = [facts.get(key) for key in ("fingerprint", "framing", "shot", "query", "episodes", "seed")]
    if not training:
        return json.dumps(test)
    recipe = training["recipe"] | {"chunk": 0}  # which only saves memory
    return json.dumps(
        [test, training["dataset"], training["status"], training.get("start"), recipe], sort_keys=True
    )


def _alike(results: Iterable[Result]) -> list[list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(_conditions(result), []).append(result)
    return list(groups.values())


def _by_seed(results: Iterable[Result]) -> dict[int, Result]:
    """A run that is in two records counts once."""
    found = {one.facts["training"]["seed"] if "training" in one.facts else 0: one for one in results}
    return dict(sorted(found.items()))


def on(results: Iterable[Result], dataset: str, shot: int) -> list[Result]:
    return [one for one in results if (one.facts["dataset"], one.facts["shot"]) == (dataset, shot)]


def longest(results: Iterable[Result]) -> list[Result]:
    """Of one model's results in one cell, those with the most training: one for each seed."""
    best = max(_alike(results), key=lambda group: ledger.rank(group[0]), default=[])
    return list(_by_seed(best).values())


def fullest(results: Iterable[Result], grid: str, names: Iterable[str]) -> dict[str, list[Result]]:
    """Of one cell's results, the most variants that share a budget and a test, with their common seeds.

    So a longer run of the full model never stands beside shorter runs of the others.
    """
    names, studies = list(names), []
    for group in _alike(results):
        runs = {name: _by_seed(one for one in group if is_variant(one.facts, grid, name)) for name in names}
        if found := {name: seeds for name, seeds in runs.items() if seeds}:
            studies.append((len(found), ledger.rank(group[0]), found))
    if not studies:
        return {}
    study = max(studies, key=lambda one: one[:2])[2]
    shared = set.intersection(*map(set, study.values()))
    return {name: [runs[seed] for seed in sorted(shared or runs)] for name, runs in study.items()}
