"""What a dataset, a model or a variant is called. A record's contents decide that, and not its label."""

from collections.abc import Mapping
from typing import Any

from fslkit.analysis import ledger
from fslkit.analysis.grids import GRIDS
from fslkit.data.benchmarks.cards import benchmark_names, load_card
from fslkit.data.benchmarks.names import DRAWN
from fslkit.models.registry import MODELS, SHARED, default_settings
from fslkit.records import Config, Facts

Described = Facts | Config  # a result's facts or a run's configuration. Both have a model and its settings.
TITLES = {name: title for title, name in (ledger.METHODS | ledger.BACKBONES).items()}
GRID_OF = {"GRCD-Net": "grcd", "RR-Net": "rrnet"}  # each paper's ablation


def title_of(dataset: str) -> str:
    if dataset in DRAWN:
        return f"{dataset} (drawn)"
    if dataset not in benchmark_names():
        return dataset.removeprefix("folder:")
    card = load_card(dataset)
    return f"{card.title}, cropped" if card.crop else card.title


def backbone_of(one: Described) -> str:
    return TITLES.get(one["settings"]["backbone"], one["settings"]["backbone"])


def changes_of(one: Described) -> dict[str, Any]:
    """The settings that set it apart from its method. The defaults of an unregistered method are unknown."""
    if one["model"] not in MODELS:
        usual = SHARED | {key: one["settings"].get(key) for key in ("backbone", "stages", "preprocess")}
        return {key: value for key, value in one["settings"].items() if value != usual.get(key)}
    changed = ledger.changed_settings(one)
    return {key: value for key, value in changed.items() if key not in ("backbone", "preprocess")}


def name_of(one: Described) -> str:
    """Such as "RR-Net", or "RR-Net feam=False"."""
    changes: Mapping[str, object] = changes_of(one)
    if wrapper := one.get("transduction"):
        changes = {**changes, "transduction": wrapper}
    return " ".join([TITLES.get(one["model"], one["model"]), *(f"{k}={v}" for k, v in changes.items())])


def is_variant(one: Described, grid: str, name: str) -> bool:
    """Is it that variant of the grid, whether `ablate` made it or not?"""
    variant, model, changes = GRIDS[grid][name], one["model"], changes_of(one)
    usual = default_settings(variant.model)
    if one["settings"]["backbone"] != usual["backbone"] or "transduction" in one:
        return False
    if (name, model) == ("BiFRN", "bifrn"):  # RR-Net without its three modules is BiFRN
        return not changes
    return model == variant.model and changes == {k: v for k, v in variant.settings.items() if v != usual[k]}


def is_ablated(one: Described) -> bool:
    """Is it a paper's model with a part taken out or resized, as in one of the `GRIDS`?"""
    return bool(changes_of(one)) and any(
        is_variant(one, grid, name) for grid in GRIDS for name in GRIDS[grid]
    )
