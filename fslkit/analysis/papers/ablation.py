"""The ablations: GRCD-Net's Table 5 and Fig. 7, and RR-Net's Table 3."""

from collections import Counter

from fslkit.analysis import ledger
from fslkit.analysis.grids import GRIDS
from fslkit.analysis.papers.accuracy import columns_of, heads, published_cells
from fslkit.analysis.papers.exhibits import Drawing, Table, provenance
from fslkit.analysis.papers.experiments import fullest, on
from fslkit.analysis.papers.names import GRID_OF, TITLES
from fslkit.analysis.papers.sources import Sources
from fslkit.errors import check_name
from fslkit.models.catalogue import MODELS
from fslkit.results import Result
from fslkit.viz.comparisons import sweep_lines

MEANINGS = {
    "GRCD-Net": "M1 has both branches with prototypes. M2 adds GRC, M3 adds PDM, and M4 adds IGR.",
    "RR-Net": "Each variant is BiFRN with the modules that it names.",
}


def ablation_table(sources: Sources, paper: str) -> Table:
    """The published variants, then ours, then the user's. Within a column each block has one budget."""
    check_name("paper", paper, GRID_OF)
    published, grid = ledger.published("ablations").query("paper == @paper"), GRID_OF[paper]
    columns, names, number = columns_of(published), list(published.variant.unique()), published.table.iloc[0]
    backbone = TITLES[MODELS[grid].settings["backbone"]]
    caption = f"5-way accuracy (%), as in {paper}'s Table {number}. {MEANINGS[paper]}"
    table = Table(int(number), caption, heads=heads("Variant", columns))
    for name, rows in published.groupby("variant", sort=False):
        table.rows.append([name, backbone, "published", *published_cells(rows, columns)])
    complete = set()
    for source, results in {"ours": sources.ours, "yours": sources.yours}.items():
        studies = {column: fullest(on(results, *column), grid, names) for column in columns}
        complete |= {column for column, study in studies.items() if len(study) == len(names)}
        for name in names if source == "ours" or any(studies.values()) else []:
            table.rows.append(
                [name, backbone, source, *(table.cell(s.get(name, [])) for s in studies.values())]
            )
    table.missing += [sources.ablate(grid, column[0], names) for column in columns if column not in complete]
    return table


def _sweeps(results: list[Result], dataset: str) -> dict[str, list[Result]]:
    """The settings that have at least two values. The usual model alone is no sweep."""
    study = fullest(on(results, dataset, 1), "grcd-depths", GRIDS["grcd-depths"])
    values = Counter(name.partition("=")[0] for name in study)
    return {name: seeds for name, seeds in study.items() if values[name.partition("=")[0]] > 1}


def depth_figure(sources: Sources) -> Drawing:
    """GRCD-Net's Fig. 7, from the user's results if they have a sweep, and else from ours."""
    drawing = Drawing(7, "5-way 1-shot accuracy by GRC blocks, IGR iterations and the patch encoder's depth.")
    elsewhere = [(sources.yours, one) for one in dict.fromkeys(one.facts["dataset"] for one in sources.yours)]
    places = [(sources.yours, "cub"), *elsewhere, (sources.ours, "cub")]
    if study := next(filter(None, (_sweeps(*place) for place in places)), {}):
        drawing.figure = sweep_lines({name: dict(enumerate(seeds)) for name, seeds in study.items()})
        drawing.shown = [result for seeds in study.values() for result in seeds]
        drawing.note(provenance(next(iter(study.values()))))
    if not study or drawing.shown[0].facts["dataset"] != "cub":
        drawing.note("Not run on the paper's dataset, CUB-200-2011.")
    elif lacking := [name for name in GRIDS["grcd-depths"] if name not in study]:
        drawing.note(f"Not run: {', '.join(lacking)}.")
    else:
        return drawing
    schedule = "--set episodes=1000 --set warmup=300"  # the paper's shorter one, in its section 4.4.2
    drawing.missing.append(f"{sources.ablate('grcd-depths', 'cub')} {schedule}")
    return drawing
