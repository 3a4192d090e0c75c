"""The one converter: what an earlier release stored -> today's form, with the meaning that it had.

The readers call it, and nothing else knows of older formats. A record that lacks a key raises KeyError or
TypeError here, which its reader reports as damage.
"""

from typing import Any

Json = dict[str, Any]

# Settings and recipe fields that came later, with the values that were in force before.
GRCD_SETTINGS = {"token_norm": False, "start": "random", "patch_norm": "layer", "gate_ratio": 0.25}
RECIPE_OF_FORMAT_1 = {"val_per_class": 100, "decay": 0.1, "keep": "trained", "most_shot": 0, "copies": 0}
RECIPE_OF_FORMAT_2 = {"per_step": 1, "decay_every": 0, "val_way": 5}
# Defaults that have changed since. A stored run has its own values of them, but not among its `changes`.
CHANGED_SETTINGS = (*GRCD_SETTINGS, "preprocess", "dropout", "step_size")
CHANGED_FROM_SCRATCH = ("augment", "episodes", "val_every", "val_episodes", "val_per_class")


def run(info: Json) -> Json:
    """run.json."""
    config, outcome = dict(info["config"]), info["outcome"]
    if info["format"] == 1:
        config |= {"framing": "crop", "fixed_view": True, "recipe": RECIPE_OF_FORMAT_1 | config["recipe"]}
        outcome = _outcome_of_format_1(outcome, config["recipe"])
    config |= {"settings": settings(config["settings"]), "recipe": RECIPE_OF_FORMAT_2 | config["recipe"]}
    return info | {"config": config, "outcome": outcome}


def defaults_of_run(config: Any) -> Json:
    """As changes for `train`: what an earlier release's run had without asking. It goes on as it began."""
    model = {f"model.{key}": value for key, value in config["settings"].items() if key in CHANGED_SETTINGS}
    return model | {
        f"recipe.{key}": value for key, value in config["recipe"].items() if key not in config["changes"]
    }


def result(record: Json) -> Json:
    """A result record. Its `changes` gain those that today's command needs."""
    first, record = record["format"] == 1, record | {"settings": settings(record["settings"])}
    if first:  # it has another fingerprint for a thinned split, or for a user's range of values
        record |= {"framing": "crop", "loose_fingerprint": True}
    if training := record.get("training"):
        recipe, changed = RECIPE_OF_FORMAT_2 | training["recipe"], []
        if first:
            recipe, training, changed = (
                RECIPE_OF_FORMAT_1 | recipe,
                _outcome_of_format_1(training, recipe),
                ["keep"],
            )
        from_scratch = training["profile"] == "paper" and record["settings"]["backbone"] in (
            "conv4",
            "resnet12",
        )
        if from_scratch and recipe["augment"] == "center" and "augment" not in training["changes"]:
            changed += CHANGED_FROM_SCRATCH
        changes = training["changes"] | {name: recipe[name] for name in changed}
        record["training"] = training | {"recipe": recipe, "changes": changes}
    return record


def classifier(header: Json, examples: int) -> Json:
    """A saved classifier's description."""
    if header["format"] == 1:  # it cropped pictures, read them exactly, and whitened nothing
        options = header["options"]
        header = header | {
            "unknown": options["unknown"],
            "framing": "crop",
            "reader": {"bands": options["bands"], "limits": options["limits"], "exact": True},
            "transduction": "own" if options["transductive"] else "",
            "calibrations": {0: header["calibration"]} if header["calibration"] else {},
            "ridge": 0.0,
            "missed": 0.0,
            "keys": [""] * examples,
            "corrections": {},
        }
    return header | {  # formats 1 and 2 compare all classes in groups of the smallest, under one floor
        "settings": settings(header["settings"]),
        "checks": {},
        "originals": {},
        "first_classes": [str(name) for name in header["classes"]],
        "tiered": False,
        "grey": False,
        "signature": {},
    }


def settings(stored: Json) -> Json:
    """A model's settings. GRCD-Net is known by its own, since a user's subclass has another name."""
    is_grcd = stored.keys() >= {"variant", "patch_depth", "iterations", "literal"}
    later = {"preprocess": "plain"} | (GRCD_SETTINGS if is_grcd else {})
    return stored | {name: value for name, value in later.items() if name not in stored}


def _outcome_of_format_1(outcome: Json, recipe: Json) -> Json:
    """It has one calibration, fitted at the validation's shot count."""
    outcome = dict(outcome)
    pair = outcome.pop("calibration")
    fitted = [{"shot": recipe["val_shot"], "scale": pair[0], "floor": pair[1]}] if pair else []
    return outcome | {"calibrations": fitted}
