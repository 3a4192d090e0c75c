"""A classifier on disk: one safetensors file, with its description as JSON in the header."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, fields
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from fslkit import older_formats
from fslkit.apply.labelling.outputs import keeps_answers, read_header
from fslkit.calibration import Calibration
from fslkit.data.reading.images import Reader
from fslkit.errors import FslkitError
from fslkit.storage.digests import checksum
from fslkit.storage.outputs import writing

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
    keys: list[str]  # each example's `content_key`. Empty in format 1.
    corrections: dict[str, str]  # a picture's key -> the label that it was given
    checks: dict[str, str]  # this and the next two are explained in `Support`
    originals: dict[str, str]
    first_classes: list[str]
    tiered: bool  # see `Scorer`
    grey: bool  # see `Examples`
    signature: dict[str, list[float]]  # a probe of the model when it was saved. Empty before format 3.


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
        if header["format"] > 1 and header["checksum"] != _checksum(tensors):
            raise damaged(path, "its numbers are not those that were saved")
        if header["format"] < FORMAT:
            header = older_formats.classifier(header, len(tensors["labels"]))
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


def _checksum(tensors: dict[str, Tensor]) -> str:
    named = ((f"{name} {list(value.shape)}".encode(), value) for name, value in sorted(tensors.items()))
    return checksum(*chain.from_iterable(named))
