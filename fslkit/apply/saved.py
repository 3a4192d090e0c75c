"""A classifier on disk: one safetensors file, with its description as JSON in the header."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from fslkit.apply.outputs import keeps_answers, read_header
from fslkit.calibration import Calibration
from fslkit.data.images import Reader
from fslkit.errors import FslkitError
from fslkit.outputs import writing

FORMAT = 3


@dataclass(frozen=True)
class Description:
    model: str
    settings: dict[str, Any]
    classes: list[Any]
    unknown: Any
    framing: str
    reader: Reader
    transduction: str  # "" for none, "own" for the model's own, or else the method that wraps it
    calibrations: dict[int, Calibration]  # for scores of this many examples a class. 0: for any number.
    ridge: float  # of the whitening, or 0 for none
    missed: float  # the share of the examples that their own floor turns away, or 0 for no such floor
    keys: list[str]  # each example's `content_key`. Empty for those that 0.1.0 encoded.
    corrections: dict[str, str]  # a picture's key -> the label that it was given
    checks: dict[str, str]  # this and the next two are explained in `Support`
    originals: dict[str, str]
    first_classes: list[str]
    tiered: bool  # see `Scorer`
    grey: bool  # see `Examples`
    signature: dict[str, list[float]]  # what the model computed when it was saved. Empty before format 3.


def write(
    path: Path, description: Description, tensors: dict[str, Tensor], answered: Collection[str], force: bool
) -> None:
    """It replaces an answer in the file only for the pictures that were `answered` anew."""
    # Copies, since safetensors refuses tensors that share their memory, as tied weights do.
    tensors = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
    try:
        header = json.dumps({"format": FORMAT, "checksum": _checksum(tensors), **asdict(description)})
    except TypeError as error:
        raise FslkitError(f"Only labels that are text or plain numbers can be saved: {error}.") from error
    with writing(path, force, partial(keeps_answers, new=vars(description), answered=answered)) as temporary:
        temporary.write_bytes(save(tensors, {"fslkit": header}))


def read(path: Path) -> tuple[Description, dict[str, Tensor]]:
    try:
        header = read_header(path)
        newer = header["format"] > FORMAT
        with safe_open(path, "pt") as file:
            names = file.keys()  # cloned, since Windows cannot replace a file that a tensor still maps
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise FslkitError(f"{path} is not a saved classifier, or it is damaged.") from error
    if newer:
        raise FslkitError(f"{path} was saved by a newer fslkit. Upgrade to open it.")
    try:
        if header["format"] == 1:
            header = _from_format_1(header, len(tensors["labels"]))
        elif header["checksum"] != _checksum(tensors):
            raise damaged(path, "its numbers are not those that were saved")
        if header["format"] < 3:
            header = _from_format_2(header)
        values = {field.name: header[field.name] for field in fields(Description)}
        values["reader"] = Reader(**values["reader"])
        values["calibrations"] = {
            int(shot): Calibration(*two) for shot, two in values["calibrations"].items()
        }
    except KeyError as error:
        raise damaged(path, f"it has no {error}") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise damaged(path, "its description cannot be read") from error
    return Description(**values), tensors


def damaged(path: Path, cause: str) -> FslkitError:
    return FslkitError(f"{path} is damaged: {cause}. Restore it, or fit the classifier and save it again.")


def _from_format_1(header: dict[str, Any], examples: int) -> dict[str, Any]:
    """fslkit 0.1.0 cropped pictures, read them exactly, whitened nothing, and had one calibration."""
    options = header["options"]
    return header | {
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


def _from_format_2(header: dict[str, Any]) -> dict[str, Any]:
    """fslkit 0.2.0 compared all classes in groups of the smallest, and had one floor for them all."""
    return header | {
        "checks": {},
        "originals": {},
        "first_classes": [str(name) for name in header["classes"]],
        "tiered": False,
        "grey": False,
        "signature": {},
    }


def _checksum(tensors: dict[str, Tensor]) -> str:
    checksum = hashlib.sha256()
    for name, value in sorted(tensors.items()):
        checksum.update(f"{name} {list(value.shape)}".encode())
        checksum.update(value.flatten().view(torch.uint8).numpy().data)
    return checksum.hexdigest()
