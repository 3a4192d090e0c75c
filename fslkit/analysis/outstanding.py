"""The published cells that nobody has yet run with the published recipe, the most telling first."""

from typing import NamedTuple

from fslkit.analysis import ledger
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

    @property
    def name(self) -> str:
        return "-".join(self)


def _rank(cell: Cell) -> tuple[int, int]:
    """First what tests a paper's own claim, then its baselines, and last what costs much or tells little."""
    if cell.model == "grcd":
        tier = 4 if cell.dataset in SEEN_IN_PRETRAINING else 0
    else:
        tier = (0 if cell.model in ("rrnet", "bifrn") else 1) + (2 if cell.backbone == "resnet12" else 0)
    return tier, DATASETS_IN_ORDER.index(cell.dataset)


def _is_done(cell: Cell, results: list[Result]) -> bool:
    in_full = [
        result
        for result in results
        if (training := result.facts.get("training"))
        and training["profile"] == "paper"
        and training["recipe"]["augment"] == "crop"  # as both papers' authors trained
        and training["changes"].keys() <= {"chunk"}  # which only saves memory
        and not result.facts["partial"]
        and not result.facts.get("thinned")
        and not ledger.is_cropped(result)
    ]
    return all(ledger.pick(in_full, *cell, shot) for shot in (1, 5))


def outstanding(results: list[Result]) -> list[Cell]:
    """The cells that these results leave open."""
    cells = dict.fromkeys(
        Cell(ledger.METHODS[row.method], ledger.BACKBONES[row.backbone], row.dataset)
        for paper in ("GRCD-Net", "RR-Net")
        for row in ledger.cells(paper).itertuples()
    )
    return sorted((cell for cell in cells if not _is_done(cell, results)), key=_rank)
