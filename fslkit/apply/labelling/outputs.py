"""What the outputs of `classify` need, beside the rule in `storage.outputs`. It loads no heavy library."""

import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from fslkit.apply.labelling.label_sheets import TAKEN_BACK
from fslkit.errors import FslkitError
from fslkit.storage.outputs import check_writable

MAX_REVIEWED = 50_000  # photos on one page. A browser cannot read a text of much over 500 MB.


def read_header(file: Path) -> dict[str, Any]:
    """A saved classifier's description. It is empty for any other file."""
    with suppress(OSError, SafetensorError, KeyError, TypeError, ValueError), safe_open(file, "np") as stream:
        return dict(json.loads(stream.metadata()["fslkit"]))
    return {}


def keeps_answers(file: Path, new: Mapping[str, Any], answered: Collection[str]) -> bool:
    """Is `file` a saved classifier? A person changes one by answers, so the header `new` must have those.

    An answer may differ only for the pictures that were `answered` anew.
    """
    old = read_header(file)
    lost = {
        key
        for kind in ("corrections", "checks")
        for key, label in old.get(kind, {}).items()
        if key not in answered and new.get(kind, {}).get(key, TAKEN_BACK) != label
    }
    if lost:
        raise FslkitError(
            f"{file} holds your answers about {len(lost):,} photos, which this classifier lacks, so it was "
            "not replaced. To go on from that file, give it in the place of the examples. To start afresh, "
            "save under another name, or fit from the examples with --force (in Python, force=True)."
        )
    return "classes" in old


def check_page(file: Path, photos: int) -> None:
    if file.suffix.lower() not in (".html", ".htm"):
        raise FslkitError(f"A browser would not open {file}. Give a name such as review.html.")
    if photos > MAX_REVIEWED:
        raise FslkitError(f"A page holds {MAX_REVIEWED:,} photos, not {photos:,}. Review a folder at a time.")


def check_sorted(folder: Path, pictures: Iterable[Path]) -> None:
    """Copies must not mix with the pictures that they came from."""
    check_writable(folder, folder)
    real = folder.resolve()
    for parent in {
        one.parent for picture in pictures for one in (picture, picture.resolve())
    }:  # of a link, both
        if parent.resolve().is_relative_to(real):
            raise FslkitError(f"{folder} holds pictures of this job. Sort into a folder of its own.")
