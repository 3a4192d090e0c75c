"""The comparisons with other methods: GRCD-Net's Tables 2 to 4, and RR-Net's Tables 1 and 2."""

from collections.abc import Iterable, Sequence

import pandas as pd

from fslkit.analysis import ledger
from fslkit.analysis.papers.exhibits import Table
from fslkit.analysis.papers.experiments import longest, on
from fslkit.analysis.papers.names import backbone_of, is_ablated, name_of, title_of
from fslkit.analysis.papers.sources import Sources
from fslkit.analysis.tables import Estimate
from fslkit.errors import check_name
from fslkit.results import Result

Column = tuple[str, int]  # a dataset and a shot count
FLOOR = "frozen-swin"  # GRCD-Net's backbone with no head and no training


def columns_of(published: pd.DataFrame) -> list[Column]:
    return list(dict.fromkeys(zip(published.dataset, published.shot)))


def heads(first: str, columns: Iterable[Column]) -> list[tuple[str, str]]:
    labels = [("", first), ("", "Backbone"), ("", "Source")]
    return labels + [(title_of(dataset), f"{shot}-shot") for dataset, shot in columns]


def published_cells(rows: pd.DataFrame, columns: Iterable[Column]) -> list[str]:
    cells = {(row.dataset, row.shot): Estimate.of(row.accuracy, row.ci95) for row in rows.itertuples()}
    return [cells.get(column, "-") for column in columns]


def our_cells(
    table: Table, sources: Sources, model: str, backbone: str, columns: Sequence[Column]
) -> list[str]:
    """The records that the reproduction page has. A cell that nobody has run adds its command."""
    cells = []
    for dataset, shot in columns:
        ours = ledger.pick(sources.ours, model, backbone, dataset, shot)
        cells.append(table.cell([ours] if ours else []))
        if not ours and not ledger.pick(sources.yours, model, backbone, dataset, shot):
            table.missing.append(sources.reproduce(model, backbone, dataset))
    return cells


def your_models(sources: Sources, columns: Sequence[Column]) -> dict[tuple[str, str], list[Result]]:
    """The user's results in these columns, by name and backbone. Ablations have their own tables."""
    found: dict[tuple[str, str], list[Result]] = {}
    for result in sources.yours:
        facts = result.facts
        if (facts["dataset"], facts["shot"]) in columns and not is_ablated(facts):
            found.setdefault((name_of(facts), backbone_of(facts)), []).append(result)
    return found


def your_cells(table: Table, results: list[Result], columns: Sequence[Column]) -> list[str]:
    return [table.cell(longest(on(results, *column))) for column in columns]


def _further_columns(sources: Sources, paper: str, published: pd.DataFrame) -> list[Column]:
    """For the user's datasets that the paper lacks. GRCD-Net's Table 2 takes those that neither paper has."""
    if paper == "RR-Net":
        results = [one for one in sources.yours if backbone_of(one.facts) in set(published.backbone)]
        known = set(published.dataset)
    else:
        results, known = sources.yours if set(published.table) == {2} else [], set(ledger.published().dataset)
    found = {(one.facts["dataset"], one.facts["shot"]) for one in results if not is_ablated(one.facts)}
    return sorted(column for column in found if column[0] not in known)


def accuracy_table(sources: Sources, paper: str, number: int) -> Table:
    """The published rows, with ours below each that the kit can run, and then the user's."""
    runnable = ledger.cells(paper)
    check_name(f"accuracy table of {paper}", str(number), map(str, runnable.table.unique()))
    published = ledger.published().query("paper == @paper and table == @number").fillna({"backbone": "-"})
    printed, further = columns_of(published), _further_columns(sources, paper, published)
    columns, caption = printed + further, f"5-way accuracy (%), as in {paper}'s Table {number}."
    table = Table(number, caption, heads=heads("Method", columns))

    def add_ours(method: str, backbone: str) -> None:
        model = ledger.METHODS.get(method, method)
        cells = our_cells(table, sources, model, ledger.BACKBONES[backbone], printed)
        table.rows.append([method, backbone, "ours", *cells, *[ledger.NOT_RUN] * len(further)])

    for (method, backbone), rows in published.groupby(["method", "backbone"], sort=False):
        table.rows.append([method, backbone, "published", *published_cells(rows, columns)])
        if rows.index[0] in runnable.index:
            add_ours(method, backbone)
    if paper == "GRCD-Net":
        add_ours(FLOOR, "Swin-T")
    for (name, backbone), results in your_models(sources, columns).items():
        if paper == "GRCD-Net" or backbone in set(published.backbone):  # RR-Net has a table for each backbone
            table.rows.append([name, backbone, "yours", *your_cells(table, results, columns)])
    return table
