"""The published cells that nobody has yet run with the published recipe."""

from collections.abc import Sequence
from typing import NamedTuple

from fslkit.analysis import ledger
from fslkit.errors import check_name
from fslkit.results import Result

SEEN_IN_PRETRAINING = ("dogs", "mini-imagenet", "tiered-imagenet")  # by Swin-T
DATASETS_IN_ORDER = [
    *("flowers", "dogs", "cub", "cub-bifrn-cropped", "cars"),  # fine-grained
    *("nwpu", "ucmerced", "whu-rs19"),  # aerial
    *("fc100", "mini-imagenet", "tiered-imagenet"),
]


class Cell(NamedTuple):
    """One training run, which fills a table's 1-shot and 5-shot figures."""

    model: str
    backbone: str
    dataset: str
    seed: int = 0

    @property
    def name(self) -> str:
        return f"{self.model}-{self.backbone}-{self.dataset}" + (f"-seed{self.seed}" if self.seed else "")

    def __str__(self) -> str:
        return f"{self.model} with {self.backbone} on {self.dataset}" + (
            f", seed {self.seed}" if self.seed else ""
        )


def _rank(cell: Cell) -> tuple[int, bool, int, int]:
    """First what only a GPU can afford. Within that, a paper's own claim comes before its baselines."""
    needs_gpu = cell.model != "grcd" and (cell.backbone == "resnet12" or cell.dataset in ("dogs", "cars"))
    if cell.model == "grcd":
        tier = 2 if cell.dataset in SEEN_IN_PRETRAINING else 0
    else:
        tier = 0 if cell.model in ("rrnet", "bifrn") else 1
    return cell.seed, not needs_gpu, tier, DATASETS_IN_ORDER.index(cell.dataset)


def _is_done(cell: Cell, results: list[Result]) -> bool:
    in_full = [
        result
        for result in results
        if (training := result.facts.get("training"))
        and (training["profile"], training["seed"]) == ("paper", cell.seed)
        and training["recipe"]["augment"] == "crop"  # as both papers' authors trained
        and training["changes"].keys() <= {"chunk"}  # which only saves memory
        and not result.facts["partial"]
        and not result.facts.get("thinned")
        and not ledger.is_cropped(result)
    ]
    return all(ledger.pick(in_full, cell.model, cell.backbone, cell.dataset, shot) for shot in (1, 5))


def outstanding(
    results: list[Result],
    models: Sequence[str] = (),
    backbones: Sequence[str] = (),
    datasets: Sequence[str] = (),
    seeds: Sequence[int] = (0,),
) -> list[Cell]:
    """The cells that these results leave open: of the named models, backbones and datasets, or of all."""
    published = [
        (ledger.METHODS[row.method], ledger.BACKBONES[row.backbone], row.dataset)
        for paper in ("GRCD-Net", "RR-Net")
        for row in ledger.cells(paper).itertuples()
    ]
    cells = list(dict.fromkeys(Cell(*cell, seed) for cell in published for seed in seeds))
    wanted = {"model": models, "backbone": backbones, "dataset": datasets}
    for kind, names in wanted.items():
        for name in names:
            check_name(f"{kind} of the papers", name, dict.fromkeys(getattr(cell, kind) for cell in cells))
    for kind, names in wanted.items():
        cells = [cell for cell in cells if not names or getattr(cell, kind) in names]
    return sorted((cell for cell in cells if not _is_done(cell, results)), key=_rank)
