"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fslkit.errors import FslkitError

Dataset = Annotated[str, Option(help="auto, airfields, a benchmark, or a folder of class folders.")]
Profile = Annotated[str, Option(help="smoke, quick or paper.")]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")]
Json = Annotated[Path | None, Option(help="Write the result records here.", dir_okay=False)]
Workers = Annotated[int, Option(help="Processes that load images.")]
Copy = Annotated[str, Option(help="Which copy of the dataset this is, for the records.")]
Shots = Annotated[list[int] | None, Option(help="Repeat it for several. [default: 1 and 5]")]
Bands = Annotated[str, Option(metavar="R,G,B", help="Which bands of a multi-band TIFF, such as 4,3,2.")]
Range = Annotated[
    str, Option("--range", metavar="LOW,HIGH", help="Black and white in 16-bit or float files.")
]
OWN_OPTIONS = ("name", "data", "grid", "variants", "seed", "seeds", "shots", "out", "workers", "pretrained")


def settings(items: list[str] | None) -> dict[str, Any]:
    pairs = {}
    for item in items or []:
        key, equals, value = item.partition("=")
        if not equals:
            raise FslkitError(f"--set takes KEY=VALUE, not {item!r}.")
        if key in OWN_OPTIONS:
            raise FslkitError(f"{key} is not a setting. See --help for the command's own options.")
        pairs[key] = value
    return pairs


def reading(bands: str, limits: str) -> dict[str, Any]:
    """--bands and --range, as keyword arguments."""
    try:
        return {
            "bands": [int(band) for band in bands.split(",") if bands],
            "limits": [float(limit) for limit in limits.split(",") if limits],
        }
    except ValueError as error:
        raise FslkitError(
            "--bands and --range take numbers with commas, such as 4,3,2 and 0,3000."
        ) from error
