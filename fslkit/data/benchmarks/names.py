"""What `--dataset` takes. This imports nothing slow, so that a typing mistake is reported at once."""

from pathlib import Path

from fslkit.data.benchmarks.cards import benchmark_names
from fslkit.errors import FslkitError, check_name

DRAWN = ("airfields", "glyphs")


def dataset_names() -> list[str]:
    return ["auto", *DRAWN, *benchmark_names()]


def check_dataset(name: str | Path) -> None:
    """Refuse what is neither a dataset's name nor a folder. A Path always means a folder."""
    names, path = dataset_names(), Path(name).expanduser()
    if name in names or (str(name) and path.is_dir()):
        return
    if path.is_file():
        raise FslkitError(f"{name} is a file. A dataset is a folder of class folders: unpack it first.")
    if isinstance(name, Path) or len(path.parts) > 1:
        raise FslkitError(f"The folder {name} does not exist.")
    check_name("dataset or folder", name, names)
