"""The datasets and the GRCD-Net runs that a figure of that paper is drawn from."""

from collections.abc import Sequence

from fslkit.analysis.papers.exhibits import Drawing
from fslkit.analysis.papers.names import title_of
from fslkit.analysis.papers.sources import Saved, Sources, best_for, opened
from fslkit.data.datasets import Dataset
from fslkit.models.base import FewShotModel


def grcd_subjects(
    sources: Sources, drawing: Drawing, wanted: Sequence[str], stand_in: str
) -> list[tuple[Dataset, FewShotModel]]:
    """Each dataset with its model. Notes name both, and commands are added for those that the paper has."""
    runs, subjects = sources.runs_of("grcd"), []
    yours = [run.dataset for run in sources.runs if run.is_own_method or (run.yours and run in runs)]
    for data in sources.datasets(drawing, wanted, [*yours, stand_in]):
        run = best_for(data.name, runs, otherwise="cub" if "cub" in wanted else "airfields")
        if (model := opened(run, drawing)) is not None:
            describe(drawing, data, run)
            subjects.append((data, model))
    untrained = [name for name in wanted if name not in [run.dataset for run in runs]]
    drawing.missing += [sources.reproduce("grcd", "swin", name) for name in untrained]
    return subjects


def describe(drawing: Drawing, data: Dataset, run: Saved) -> None:
    drawing.note(f"Pictures: {data.val.caption}." + (f" Copy: {data.copy}." if data.copy else ""))
    role = "Model" if run.dataset == data.name else f"Stand-in model on {title_of(data.name)}"
    drawing.note(f"{role}: {run}.")
