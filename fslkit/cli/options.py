"""The options that several commands share."""

import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fslkit.errors import FslkitError, check_name
from fslkit.models.catalogue import ARGUMENTS, check_trains, method_in, run_folder
from fslkit.profiles import get_profile
from fslkit.settings import read_table
from fslkit.storage import data_dir

if TYPE_CHECKING:
    from fslkit.data import datasets

Dataset = Annotated[str, Option(help="auto, airfields, glyphs, a benchmark, or a folder of class folders.")]
Profile = Annotated[str, Option(help="smoke, quick or paper.")]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")]
Json = Annotated[Path | None, Option(help="Write the result records here.", dir_okay=False)]
Force = Annotated[
    bool, Option("--force", help="Replace outputs that were edited, or are not fslkit's. Never an input.")
]
Workers = Annotated[int | None, Option(help="Processes that load images. [default: the spare cores]")]
Query = Annotated[int | None, Option(help="Queries a class. [default: the dataset's]")]
Split = Annotated[
    list[str] | None,
    Option(
        metavar="PART|FILE",
        help="test, or val for choosing settings. Or a file of your own lists of classes, or both.",
    ),
]
Config = Annotated[
    Path | None, Option(metavar="FILE.toml", help="Take settings from here. --set overrides them.")
]
LogWith = Annotated[str | None, Option(help="Also log to one of Accelerate's trackers, such as tensorboard.")]
Table = Annotated[Path | None, Option(metavar="FILE.md|.tex", help="Write the tables here.")]
Framing = Annotated[str, Option(help="whole or crop. [default: whole for your folder, else the benchmark's]")]
Imports = Annotated[
    list[Path] | None,
    Option("--import", metavar="FILE.py", help="Run a file that registers your own methods."),
]
Copy = Annotated[str, Option(help="Which copy of the dataset this is, for the records.")]
Ways = Annotated[list[int] | None, Option(help="Classes in an episode. Repeat it for several. [default: 5]")]
Shots = Annotated[list[int] | None, Option(help="Repeat it for several. [default: 1 and 5]")]
Bands = Annotated[str, Option(metavar="R,G,B", help="Which bands of a multi-band TIFF, such as 4,3,2.")]
Range = Annotated[
    str, Option("--range", metavar="LOW,HIGH", help="Black and white in 16-bit or float files.")
]
OWN_OPTIONS = (*ARGUMENTS, "models", "seeds", "shots", "split")


def settings(items: list[str] | None, also: Sequence[str] = ()) -> dict[str, Any]:
    """KEY=VALUE words. `also` are names that count as settings here, though commands have such options."""
    pairs: dict[str, Any] = {}
    for item in items or []:
        key, equals, value = item.partition("=")
        if not equals:
            raise FslkitError(f"--set takes KEY=VALUE, not {item!r}.")
        if key in OWN_OPTIONS and key not in also:
            raise FslkitError(f"{key} is not a setting. See --help for the command's own options.")
        if pairs.setdefault(key, value) != value:
            raise FslkitError(f"{key} is set to {pairs[key]} and to {value}. Keep one.")
    return pairs


def settings_in(file: Path | None) -> dict[str, Any]:
    """The settings in a TOML file. Those under [model] or [recipe] go to that part."""
    pairs: dict[str, Any] = {}
    for key, value in (read_table(file) if file else {}).items():
        if key in OWN_OPTIONS or key in ("dataset", "profile"):
            raise FslkitError(f"{file} has {key}, which is not a setting. Give it on the command line.")
        is_part = key in ("model", "recipe") and isinstance(value, dict)
        pairs |= {f"{key}.{name}": one for name, one in value.items()} if is_part else {key: value}
    return pairs


def split(given: Sequence[str] | None) -> tuple[str, Path | None]:
    """The words of --split -> the part to test on, and a file of the user's own lists."""
    files = [Path(word).expanduser() for word in given or [] if Path(word).suffix]
    parts = [word for word in given or [] if not Path(word).suffix]
    for part in parts:
        check_name("split", part, ["train", "val", "test"])
    if len(parts) > 1 or len(files) > 1:
        raise FslkitError(
            "--split takes one of train, val and test, and one file. Run the command once for each."
        )
    return parts[0] if parts else "test", files[0] if files else None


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


def dataset(
    name: str, profile: str, bands: str = "", limits: str = "", framing: str = "", lists: Path | None = None
) -> Callable[[], "datasets.Dataset"]:
    """Check these options now, and give a function that loads the dataset."""
    from fslkit.data.benchmarks.names import check_dataset

    check_dataset(name)
    get_profile(profile)
    check_name("framing", framing or "whole", ["whole", "crop"])
    reader = reading(bands, limits)
    if lists:
        read_table(lists)

    def load() -> "datasets.Dataset":
        from fslkit import load_dataset

        return load_dataset(name, profile, **reader, framing=framing or None, split=lists)

    return load


def import_files(paths: Sequence[Path] | None) -> None:
    """Run each file as a module. It can import the files that lie beside it."""
    for path in [path.expanduser().resolve() for path in paths or []]:
        if not path.is_file() or path.suffix != ".py":
            raise FslkitError(f"--import takes a Python file, and {path} is not one.")
        module = ModuleType(f"imported_{path.stem}")
        module.__file__, sys.modules[module.__name__] = str(path), module
        sys.path.append(str(path.parent))
        try:
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except Exception as error:
            lines = [
                frame.lineno
                for frame in traceback.extract_tb(error.__traceback__)
                if frame.filename == str(path)
            ]
            place = f" at line {lines[-1]}" if lines else ""
            raise FslkitError(f"{path} failed{place}: {type(error).__name__}: {error}") from error


def check_method(name: str, imports: Sequence[Path] | None = None) -> None:
    """Run the user's files, and refuse a name that is not a method that trains."""
    import_files(imports)
    check_trains(name)


def check_models(names: Iterable[str], imports: Sequence[Path] | None = None) -> None:
    """Run the user's files, and refuse a name that is neither a ready model nor a run's folder."""
    import_files(imports)
    for name in names:
        if method_in(name) is None and not (run_folder(name) / "run.json").is_file():
            raise FslkitError(f"{name} has no run.json. Give a folder made by `fslkit train`.")


def inputs(
    dataset: str = "",
    models: Iterable[str | Path] = (),
    imports: Sequence[Path] | None = None,
    changes: Iterable[Mapping[str, Any]] = (),
) -> list[Path]:
    """The files and folders that these options may name, for `check_apart`."""
    folders = [Path(dataset), data_dir() / dataset] if dataset else []
    runs = [run_folder(name) / file for name in models for file in ("run.json", "weights.safetensors")]
    weights = [
        Path(value) for one in changes for key, value in one.items() if key.endswith("weights") and value
    ]
    return [*folders, *runs, *weights, *(imports or [])]
