"""RR-Net's Fig. 7 and 8: validation accuracy during training, with Conv-4 and with ResNet-12."""

from typing import Any, NamedTuple

from fslkit.analysis import ledger
from fslkit.analysis.papers.exhibits import Drawing
from fslkit.analysis.papers.names import TITLES, is_ablated, name_of, title_of
from fslkit.analysis.papers.sources import Saved, Sources, effort
from fslkit.errors import check_name
from fslkit.records import Validation
from fslkit.results import Result
from fslkit.viz.curves import validation_panels

BACKBONES = {7: "conv4", 8: "resnet12"}
RIVALS = ("bifrn", "rrnet")  # the paper has SRM too, which the kit lacks


class Curve(NamedTuple):
    history: list[Validation]
    recipe: dict[str, Any]
    copy: str

    @classmethod
    def of_run(cls, run: Saved) -> "Curve":
        return cls(run.outcome["history"], run.config["recipe"], run.outcome.get("copy") or "not described")

    @classmethod
    def of_result(cls, result: Result) -> "Curve":
        training = result.facts["training"]
        return cls(training["history"], training["recipe"], ledger.copy_of(result))

    def __str__(self) -> str:
        episodes, way = self.recipe["episodes"], self.recipe["way"]
        validation = f"{min(way, self.recipe['val_way'])}-way {self.recipe['val_shot']}-shot"
        return f"{episodes} {way}-way episodes, validated {validation}. Copy: {self.copy}."


def _curves(sources: Sources, backbone: str, dataset: str, yours: bool) -> dict[str, Curve]:
    """Ours or the user's, by name: a table's record, or else the longest run."""
    curves = {
        name_of(run.config): Curve.of_run(run)
        for run in sorted(sources.runs, key=effort)
        if (run.yours, run.dataset, run.config["settings"]["backbone"]) == (yours, dataset, backbone)
        and (run.config["model"] in RIVALS or run.is_own_method)
        and not is_ablated(run.config)
    }
    for model in RIVALS:
        if result := ledger.pick(sources.yours if yours else sources.ours, model, backbone, dataset, 5):
            curves[TITLES[model]] = Curve.of_result(result)
    return dict(sorted(curves.items()))


def curves_figure(sources: Sources, number: int) -> Drawing:
    """A panel for each of the paper's datasets that has a run, and for each other one of the user's."""
    check_name("figure of curves", str(number), map(str, BACKBONES))
    backbone, wanted, panels = BACKBONES[number], list(ledger.cells("RR-Net").dataset.unique()), {}
    drawing = Drawing(number, f"Validation accuracy during training, with {TITLES[backbone]}.")
    for dataset in dict.fromkeys([*wanted, *(run.dataset for run in sources.runs if run.yours)]):
        yours, title = _curves(sources, backbone, dataset, yours=True), title_of(dataset)
        ours = _curves(sources, backbone, dataset, yours=False) if dataset in wanted else {}
        every = ours | yours
        fair = {name: curve for name, curve in every.items() if not ledger.is_easier(dataset, curve.copy)}
        curves = {  # a cropped copy never shares a panel with the real one
            f"{name} (yours)" if name in yours else name: curve for name, curve in (fair or every).items()
        }
        if curves:
            stand_in = "" if fair else " (a cropped copy stands in)"
            panels[title + stand_in] = {label: curve.history for label, curve in curves.items()}
        for words in dict.fromkeys(map(str, curves.values())):
            labels = [label for label, curve in curves.items() if str(curve) == words]
            drawing.note(f"{title}: {' and '.join(labels)}, {words}")
        if dataset in wanted and (lacking := [model for model in RIVALS if TITLES[model] not in fair]):
            drawing.note(f"Not run on the paper's {title}: {' and '.join(TITLES[one] for one in lacking)}.")
            drawing.missing += [sources.reproduce(model, backbone, dataset) for model in lacking]
    if panels:
        drawing.figure = validation_panels(panels)  # type: ignore[arg-type]
    return drawing
