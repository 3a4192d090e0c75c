"""The entrants of a comparison, and which of them a changed setting is meant for."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fslkit.analysis.grids import Variant
from fslkit.errors import FslkitError, check_name, check_type
from fslkit.models.base import FewShotModel
from fslkit.models.registry import SHARED, choose_settings, default_settings, keywords_of, method_of
from fslkit.runs import Run
from fslkit.training.plan import RECIPE_FIELDS


def as_variants(models: Sequence[Any] | Mapping[str, Any]) -> dict[str, Variant]:
    """By label. Unless one says what it is compared with, each is compared with the first."""
    check_type("models", models, (list, tuple, Mapping), "a list of models, or a dictionary by label")
    given = list(models.values()) if isinstance(models, Mapping) else list(models)
    variants = [Variant(*one) if isinstance(one, tuple) else Variant(one, {}) for one in given]
    for one in variants:
        check_type("Each model", one.model, (str, Path, Run, FewShotModel), "a name, a run or a model")
    labels = list(map(str, models)) if isinstance(models, Mapping) else labels_for(variants)
    if not labels or len(set(labels)) < len(labels):
        raise FslkitError(f"Give one or more models with different labels, not {labels}.")
    if not any(one.against for one in variants):
        variants[1:] = [one._replace(against=(labels[0],)) for one in variants[1:]]
    return dict(zip(labels, variants))


def labels_for(variants: Sequence[Variant]) -> list[str]:
    """A name with its settings. A folder goes by its own name, unless two share that."""

    def label(variant: Variant, short: bool) -> str:
        model = variant.model.folder if isinstance(variant.model, Run) else variant.model
        name = getattr(model, "name", type(model).__name__) if isinstance(model, FewShotModel) else str(model)
        if short and variant.method is None and not isinstance(model, FewShotModel):
            name = Path(name).expanduser().resolve().name
        shown = {k: type(v).__name__ if callable(v) else v for k, v in variant.settings.items()}
        return " ".join([name, *(f"{key}={value}" for key, value in shown.items())])

    short = [label(one, short=True) for one in variants]
    return short if len(set(short)) == len(short) else [label(one, short=False) for one in variants]


def share_out(variants: Mapping[str, Variant], changes: Mapping[str, Any]) -> dict[str, Variant]:
    """Give each change to the variants that have that setting, and on which it has an effect.

    `grcd.refine` is for that method alone. A bare name that means two things is refused.
    """
    shared = {label: dict(one.settings) for label, one in variants.items()}
    methods = {label: one.method for label, one in variants.items() if one.method}
    for key, value in changes.items():
        if not methods:
            raise FslkitError("--set changes only models that are given by name. A run keeps its settings.")
        chosen = {label: name for label, name in methods.items() if key.startswith(f"{name}.")}
        setting = key.removeprefix(f"{next(iter(chosen.values()))}.") if chosen else key
        meanings = {
            label: _meanings(name, variants[label].trains) for label, name in (chosen or methods).items()
        }
        owners = {label: own[setting] for label, own in meanings.items() if setting in own}
        if not owners:
            check_name(
                "setting", key, dict.fromkeys(n for own in meanings.values() for n in own if "." not in n)
            )
        if len(set(owners.values())) > 1:
            choices = " or ".join(dict.fromkeys(f"{methods[label]}.{setting}" for label in owners))
            raise FslkitError(f"{setting} means different things to these models. Set {choices}.")
        for label in owners:
            shared[label].setdefault(setting, value)
    for key in {key for label in methods for key in shared[label].keys() - variants[label].settings.keys()}:
        given = [label for label in methods if key in shared[label] and key not in variants[label].settings]
        idle = [label for label in given if key in _unused(methods[label], shared[label])]
        for label in idle if len(idle) < len(given) else ():  # if it is idle in all, `build` says why
            del shared[label][key]
    return {label: one._replace(settings=shared[label]) for label, one in variants.items()}


def _meanings(name: str, trains: bool) -> dict[str, object]:
    """Each setting -> whose it is: the recipe's, the backbone's, or the class's that brought it in."""
    own: dict[str, object] = dict.fromkeys(default_settings(name), "backbone")
    for kind in method_of(name).__mro__:
        if issubclass(kind, FewShotModel):
            own |= dict.fromkeys((key for key in keywords_of(kind) if key in own and key not in SHARED), kind)
    recipe = dict.fromkeys(RECIPE_FIELDS if trains else (), "recipe")
    qualified = {f"model.{key}": owner for key, owner in own.items() if trains}
    return recipe | own | qualified | {f"recipe.{key}": "recipe" for key in recipe}


def _unused(name: str, changes: Mapping[str, Any]) -> dict[str, str]:
    known = default_settings(name)
    return method_of(name).unused(choose_settings(name, {k: v for k, v in changes.items() if k in known}))
