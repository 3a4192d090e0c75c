"""What there is to draw on: the kit's records and weights, the user's runs, and the datasets at hand."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fslkit.analysis import ledger
from fslkit.analysis.outstanding import Cell
from fslkit.analysis.papers.exhibits import Exhibit
from fslkit.analysis.papers.names import backbone_of, is_ablated, name_of, title_of
from fslkit.data.benchmarks.cards import benchmark_names, load_card
from fslkit.data.benchmarks.copies import ORIGINAL
from fslkit.data.benchmarks.install import is_present
from fslkit.data.benchmarks.names import DRAWN
from fslkit.data.datasets import Dataset, load_dataset
from fslkit.errors import FslkitError
from fslkit.models.base import FewShotModel
from fslkit.models.catalogue import MODELS, shipped_runs
from fslkit.records import Config, Outcome
from fslkit.results import Result
from fslkit.runs import INFO, load_run, read_info


@dataclass(frozen=True)
class Saved:
    """A run that has not been opened."""

    name: str
    folder: Path
    config: Config
    outcome: Outcome
    yours: bool

    @classmethod
    def read(cls, name: str, folder: Path, yours: bool) -> "Saved":
        info = read_info(folder)
        return cls(name, folder, info["config"], info["outcome"], yours)

    @property
    def dataset(self) -> str:
        return self.config["dataset"]

    @property
    def is_own_method(self) -> bool:
        return self.yours and self.config["model"] not in ledger.METHODS.values()

    def __str__(self) -> str:
        config, copy = self.config, self.outcome.get("copy", "")
        data = title_of(self.dataset) + (f" ({copy})" if copy not in ("", ORIGINAL) else "")
        budget = f"trained for {config['recipe']['episodes']} episodes on {data}"
        return f"{name_of(config)} with {backbone_of(config)} ({self.name}), {budget}"


class Sources:
    def __init__(self, dataset: str = "auto", profile: str = "quick", runs: str | Path = "") -> None:
        """`runs` is the user's folder. Smoke runs count only at the smoke profile."""
        self.profile, self.folder = profile, Path(runs or "runs").expanduser()
        self.named = None if dataset == "auto" else load_dataset(dataset, profile)
        self.ours = [result for result in ledger.records() if self._fits_a_table(result)]
        self.all_yours = ledger.records_in(self.folder) if runs else []
        self.yours = [result for result in self.all_yours if self._fits_a_table(result)]
        folders = [file.parent for file in sorted(self.folder.rglob(INFO))] if runs else []
        if runs and not (folders or self.all_yours):
            raise FslkitError(f"{runs} has no runs and no result records. Give a folder that --out wrote to.")
        self.your_runs = [Saved.read(folder.resolve().name, folder, yours=True) for folder in folders]
        shipped = [Saved.read(name, folder, yours=False) for name, folder in shipped_runs().items()]
        self.runs = [
            run
            for run in [*self.your_runs, *shipped]
            if run.outcome["status"] == "finished" and self._counts(run.config["profile"])
        ]

    def _counts(self, profile: str) -> bool:
        return profile != "smoke" or self.profile == "smoke"

    def _fits_a_table(self, result: Result) -> bool:
        facts = result.facts
        usual = (facts["way"], facts["split"]) == (5, "test") and not facts.get("changed_split")
        return (
            usual
            and self._counts(facts["profile"])
            and not ledger.is_easier(facts["dataset"], ledger.copy_of(result))
        )

    def runs_of(self, model: str) -> list[Saved]:
        """Those of a method, without its ablations."""
        return [run for run in self.runs if run.config["model"] == model and not is_ablated(run.config)]

    def own_methods(self, dataset: str) -> list[Saved]:
        """The user's longest run on a dataset of each method that is in neither paper."""
        runs = [run for run in self.runs if run.is_own_method and run.dataset == dataset]
        return list(
            {(name_of(r.config), backbone_of(r.config)): r for r in sorted(runs, key=effort)}.values()
        )

    def datasets(self, exhibit: Exhibit, wanted: Sequence[str], stand_ins: Iterable[str]) -> list[Dataset]:
        """The one that the user named, or the paper's that are at hand, or else the first such stand-in."""
        names = [name for name in wanted if is_at_hand(name)]
        names = names or [next(filter(is_at_hand, [*stand_ins, "airfields"]))]
        found = [self.named] if self.named else [load_dataset(name, self.profile) for name in names]
        if lacking := [name for name in wanted if name not in [data.name for data in found]]:
            instead = "" if found[0].name in wanted else f" {title_of(found[0].name)} stands in."
            exhibit.note(f"Not shown: the paper's {' and '.join(map(title_of, lacking))}.{instead}")
        exhibit.missing += [f"fslkit data {name}" for name in lacking if not is_at_hand(name)]
        return found

    def reproduce(self, model: str, backbone: str, dataset: str) -> str:
        """The command for one published cell."""
        out = self.place(Cell(model, backbone, dataset).name)
        if model in ledger.FROZEN:
            return (
                f"fslkit evaluate {model} --dataset {dataset} --json {self.place(f'{model}-{dataset}.json')}"
            )
        return f"fslkit reproduce {model} --dataset {dataset} --set backbone={backbone} --out {out}"

    def ablate(self, grid: str, dataset: str, variants: Iterable[str] = ()) -> str:
        chosen = "".join(f" --variant {name}" for name in variants)
        out = self.place(f"ablation-{grid}-{dataset}")
        return f"fslkit ablate {grid} --dataset {dataset} --profile paper{chosen} --out {out}"

    def place(self, name: str) -> str:
        return quoted(self.folder / name)


def quoted(path: Path) -> str:
    """In double quotes where it needs any, since every system's shell takes those."""
    text = path.as_posix()
    return text if all(letter.isalnum() or letter in "/._-:" for letter in text) else f'"{text}"'


def is_at_hand(dataset: str) -> bool:
    return dataset in DRAWN or (dataset in benchmark_names() and is_present(load_card(dataset).name))


def effort(run: Saved) -> tuple[bool, int, int]:
    """Which of several runs a figure prefers: the highest. Accuracy plays no part."""
    return run.yours, run.config["recipe"]["episodes"], -run.config["seed"]


def best_for(dataset: str, runs: Iterable[Saved], otherwise: str) -> Saved:
    """A run on this dataset if there is one, or else the user's, or else the one on `otherwise`."""
    return max(
        runs, key=lambda run: (run.dataset == dataset, run.yours, run.dataset == otherwise, effort(run))
    )


def opened(run: Saved, exhibit: Exhibit) -> FewShotModel | None:
    """Its model. If a user's run does not open, a note says why, and the figure does without it."""
    if run.config["model"] not in MODELS:
        exhibit.note(unregistered(run.config["model"]))
        return None
    try:
        return load_run(run.folder).model
    except FslkitError as error:
        if not run.yours:
            raise
        exhibit.note(f"{run.name} is left out. {error}")
        return None


def unregistered(model: str) -> str:
    return f"{model} is left out, since its code is needed. Give its file with -p method FILE.py."
