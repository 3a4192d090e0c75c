"""A fair comparison: any methods, over several training seeds, on the same episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from fslkit.analysis import effects, tables
from fslkit.analysis.grids import Variant
from fslkit.analysis.sharing import claimed, folder_name
from fslkit.analysis.variants import as_variants, share_out
from fslkit.data.datasets import Dataset
from fslkit.data.imageset import ImageSet
from fslkit.errors import LAST_SEED, FslkitError, check_count, check_name, check_type
from fslkit.evaluation import check_test, check_unseen, evaluate
from fslkit.models.base import FewShotModel
from fslkit.results import Result, read_results, write_results
from fslkit.runs import Run, open_model
from fslkit.training.plan import make_plan
from fslkit.training.trainer import train
from fslkit.transduction.wrapper import TRANSDUCTIONS

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Comparison:
    results: list[Result]  # one for each label, training seed and shot count
    against: Mapping[str, Sequence[str]]  # label -> those that it is compared with

    @property
    def shots(self) -> list[int]:
        return list(dict.fromkeys(result.facts["shot"] for result in self.results))

    def accuracies(self, shot: int | None = None) -> pd.DataFrame:
        return effects.accuracies(self.results, self.shots[0] if shot is None else shot)

    def differences(self, shot: int | None = None) -> pd.DataFrame:
        return effects.differences(self.results, self.against, self.shots[0] if shot is None else shot)

    def markdown(self) -> str:
        return "\n\n".join([*map(tables.markdown, self._tables()), *map(tables.markdown_text, self.notes())])

    def latex(self) -> str:
        return "\n\n".join([*map(tables.latex, self._tables()), *map(tables.latex_text, self.notes())])

    def figure(self) -> "Figure":
        from fslkit.viz.comparisons import ablation_points

        way = self.results[0].facts["way"]
        figure = ablation_points(
            {f"{way}-way {k}-shot": effects.by_variant(self.results, k) for k in self.shots}
        )
        figure.text(1, 0, self.caption, ha="right", va="top", size=8, color="0.35", parse_math=False)
        return figure

    @property
    def caption(self) -> str:
        facts = self.results[0].facts
        words = [facts["dataset"], f"{facts['split']} classes", facts["profile"]]
        return ", ".join([*words, f"{facts['episodes']} episodes", *self.results[0].data_notes])

    def notes(self) -> list[str]:
        """The data, what the ± mean, and whatever is special about a model's runs."""
        lines = [
            f"{self.caption}. Accuracies are in percent, with a 95% interval over episodes and the standard "
            "deviation over training seeds. Differences are paired, with a 95% interval over each."
        ]
        for label, runs in effects.by_variant(self.results, self.shots[0]).items():
            notes = pd.Series([note for result in runs.values() for note in result.notes]).value_counts()
            words = [
                str(note) if n == len(runs) else f"{note} in {n} of {len(runs)} runs"
                for note, n in notes.items()
            ]
            if words:
                lines.append(f"{label}: {', '.join(words)}.")
        return lines

    def _tables(self) -> list[pd.DataFrame]:
        """The accuracies and the differences, as text."""
        way, columns, rows = self.results[0].facts["way"], {}, []
        for shot in self.shots:
            table = self.accuracies(shot)
            columns["runs"] = table["runs"].map(str)
            columns[f"{way}-way {shot}-shot"] = pd.Series(
                [f"{mean:.2f} ± {width:.2f}" for mean, width in zip(table["accuracy"], table["± episodes"])],
                table.index,
            )
            columns[f"sd, {shot}-shot"] = table["sd of seeds"].map(_number)
            for pair, (points, episodes, seeds, verdict) in self.differences(shot).iterrows():
                rows.append([pair, str(shot), f"{points:+.2f}", _number(episodes), _number(seeds), verdict])
        heads = ["difference", "shots", "points", "± episodes", "± seeds", "verdict"]
        both = [pd.DataFrame(columns).rename_axis("model").reset_index(), pd.DataFrame(rows, columns=heads)]
        return [table for table in both if len(table)]

    def __repr__(self) -> str:
        return "\n\n".join(
            [*(table.to_string(index=False) for table in self._tables()), "\n".join(self.notes())]
        )

    _repr_markdown_ = markdown


def _number(value: float) -> str:
    return "-" if pd.isna(value) else f"{value:.2f}"


def compare(
    models: Sequence[Any] | Mapping[str, Any],
    data: Dataset,
    seeds: Sequence[int] = (0, 1, 2),
    shots: Sequence[int] = (1, 5),
    *,
    out: str | Path | None = None,
    force: bool = False,
    split: str = "test",
    test_way: int = 5,
    test_query: int | None = None,
    test_episodes: int | None = None,
    **changes: Any,
) -> Comparison:
    """Train each method with each seed, test all on the same episodes, and pair each with the first.

    A model is a name, a pair (name, settings), a run, its folder, or a built model. A dictionary gives
    them labels. `changes` go to every model that has that setting. Runs are kept in the cache, so a
    repeated call goes on where it stopped. With `out`, each has a folder there, with its results.json,
    and `force` replaces another run in such a folder.
    """
    check_type("data", data, Dataset, "a dataset from `fslkit.load_dataset`")
    check_name("split", split, ["train", "val", "test"])
    for what, numbers in {"seeds": seeds, "shots": shots}.items():
        check_type(what, numbers, (list, tuple, range), "a list of numbers")
        if not numbers or len(set(numbers)) < len(numbers):
            raise FslkitError(f"Give one or more different {what}, not {list(numbers)}.")
    for seed in seeds:
        check_count(0, LAST_SEED, seed=seed)
    variants, images = share_out(as_variants(models), changes), getattr(data, split)
    query = images.query if test_query is None else test_query
    episodes = images.profile.test_episodes if test_episodes is None else test_episodes

    ready: dict[str, FewShotModel | Run] = {}
    for label, variant in variants.items():  # every mistake is found before anything is trained
        subject = _checked(variant, data)
        if isinstance(subject, Run):
            check_unseen(subject, images)
        model = subject.model if isinstance(subject, Run) else subject
        for shot in shots:
            check_test(images, test_way, shot, query, episodes, 0, model.uses_names)
        if not variant.trains:
            ready[label] = subject

    folder = Path(out).expanduser() if out else None
    cells = {
        folder_name(f"{label}-{data.name}", seed if variant.trains else None): (label, seed)
        for seed in seeds
        for label, variant in variants.items()
    }
    results: dict[str, list[Result]] = {}
    for name in claimed(cells, folder, wait=True):
        (label, seed), home = cells[name], folder and folder / name
        variant = variants[label]
        subject = (
            train(variant.model, data, seed=seed, out=home, force=force, **_own(variant))
            if variant.trains
            else ready[label]
        )
        test = {"way": test_way, "query": query, "episodes": episodes}
        results[name] = _tested(
            subject, images, shots, test, variant.settings.get("transduction", ""), home, label
        )
    in_order = [result for name in cells for result in results[name]]
    return Comparison(in_order, {label: variant.against for label, variant in variants.items()})


def _tested(
    subject: FewShotModel | Run,
    images: ImageSet,
    shots: Sequence[int],
    test: dict[str, int],
    transduction: str,
    home: Path | None,
    label: str,
) -> list[Result]:
    """A result for each shot count. Those in `home` serve, if they are of this very run and test."""
    file = home and home / "results.json"
    stored = read_results(file) if file and file.exists() else []
    training = subject.summary() if isinstance(subject, Run) else "none: it is tested afresh"
    wanted = test | {"training": training, "fingerprint": images.fingerprint, "framing": images.framing}
    fitting = {
        one.facts["shot"]: one
        for one in stored
        if all(one.facts.get(key) == value for key, value in wanted.items())
        and one.facts.get("transduction", "") == transduction
    }
    results = [
        fitting.get(shot)
        or evaluate(subject, images, shot=shot, transduction=transduction, **test).named(label)  # type: ignore[arg-type]
        for shot in shots
    ]
    if file:
        write_results(file, results)
    return results


def _own(variant: Variant) -> dict[str, Any]:
    return {key: value for key, value in variant.settings.items() if key != "transduction"}


def _checked(variant: Variant, data: Dataset) -> FewShotModel | Run:
    """The model or run, or for a method that trains, the model that it starts as."""
    if wrapper := variant.settings.get("transduction"):
        check_name("transduction", wrapper, TRANSDUCTIONS)
    if variant.trains:
        plan = make_plan(variant.model, data, 0, _own(variant))
        plan.check_effect()
        return plan.model
    if isinstance(variant.model, str | Path):
        return open_model(str(variant.model), **_own(variant))
    if _own(variant):
        raise FslkitError("A run or a built model keeps its settings. Give the method's name to change them.")
    return variant.model
