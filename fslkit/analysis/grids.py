"""The papers' ablations, as variants to compare. This file loads no torch."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from fslkit.errors import FslkitError, check_name
from fslkit.models.catalogue import MODELS, method_in


class Variant(NamedTuple):
    model: Any  # a method's name, a run or its folder, or a model
    settings: dict[str, Any]  # model settings, recipe fields, and `transduction`
    against: tuple[str, ...] = ()  # the variants that it is compared with

    @property
    def trains(self) -> bool:
        return isinstance(self.model, str) and self.model in MODELS and MODELS[self.model].trains

    @property
    def method(self) -> str | None:
        """The name whose settings can be changed. A run or a finished model has none."""
        if not isinstance(self.model, str):
            return None
        return self.model if self.trains else method_in(self.model)


def _sweep(setting: str, usual: int) -> dict[str, Variant]:
    against = (f"{setting}={usual}",)
    return {
        f"{setting}={n}": Variant("grcd", {setting: n}, () if n == usual else against) for n in (1, 2, 3, 4)
    }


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
            "rrnet", {m: m in on for m in MODULES}, ("BiFRN",) if on else ()
        )
        for count in range(4)
        for on in combinations(MODULES, count)
    },
}


def grid_variants(grid: str, names: Sequence[str], changed: Iterable[str]) -> dict[str, Variant]:
    """The named variants of a grid, or all. No `changed` setting may be one that the grid varies."""
    check_name("grid", grid, GRIDS)
    for name in names:
        check_name("variant", name, GRIDS[grid])
    varied = {key for one in GRIDS[grid].values() for key in one.settings}
    if fixed := sorted({key.rpartition(".")[2] for key in changed} & varied):
        raise FslkitError(
            f"The {grid} grid sets {', '.join(fixed)} itself. Choose among its variants instead."
        )
    return {name: GRIDS[grid][name] for name in names or GRIDS[grid]}
