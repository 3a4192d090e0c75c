"""The calibrations that come with the frozen models."""

import json
from collections.abc import Mapping

import numpy as np

from fslkit.calibration import Calibration
from fslkit.models.base import FewShotModel
from fslkit.storage import shipped


def shipped_calibration(model: FewShotModel) -> dict[int, Calibration]:
    """Shots -> the calibration that comes with the kit, for a frozen model with these very settings."""
    records = json.loads((shipped("figures") / "records" / "calibration.json").read_text(encoding="utf-8"))
    mine = [one for one in records if (one["model"], one["settings"]) == (model.name, model.settings)]
    return {one["shot"]: Calibration(one["scale"], one["floor"]) for one in mine}


def calibration_for(known: Mapping[int, Calibration], shot: int) -> Calibration | None:
    """Between the known ones, by 1 / shot, to which a prototype's variance is proportional."""
    shots = sorted(known, reverse=True)
    columns = zip(*(known[k] for k in shots))
    values = [float(np.interp(1 / shot, [1 / k for k in shots], column)) for column in columns]
    return Calibration(*values) if known else None
