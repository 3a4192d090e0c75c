"""The command that lists and gets datasets."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fslkit.errors import FslkitError


def data(
    name: Annotated[str | None, Argument(help="The dataset to get. Leave it out to list them.")] = None,
    source: Annotated[Path | None, Option("--from", help="An archive or folder that you have.")] = None,
    copy: Annotated[
        str, Option(help='What your copy is, for its results: "the original files", or such as "resized".')
    ] = "",
) -> None:
    """List the datasets, or get one."""
    from fslkit.data.benchmarks.cards import benchmark_names, card_names, load_card
    from fslkit.data.benchmarks.copies import describe_copy
    from fslkit.data.benchmarks.install import dataset_folder, is_present
    from fslkit.data.benchmarks.names import DRAWN, check_dataset
    from fslkit.storage import data_dir

    if (source is not None or copy) and name not in benchmark_names():
        raise FslkitError(f"--from and --copy need the name of a benchmark: {', '.join(card_names())}.")
    if source is not None and not source.expanduser().exists():
        raise FslkitError(f"{source} does not exist. Give the path of an archive or a folder.")
    if name is not None:
        check_dataset(name)
    if name is None:
        print(f"Data folder: {data_dir()}")
        for known in DRAWN:
            print(f"{known:<17}built in")
        for known in card_names():
            print(f"{known:<17}{'present' if is_present(known) else 'missing. ' + load_card(known).source}")
        return
    from fslkit.data.benchmarks.install import install
    from fslkit.data.datasets import load_dataset

    if source is not None:
        install(load_card(name), source.expanduser().resolve())
    if copy:
        if not is_present(load_card(name).name):
            raise FslkitError(f"--copy describes a copy that you have, and {name} is missing. Add --from.")
        describe_copy(dataset_folder(load_card(name).name), copy)
    loaded = load_dataset(name, "paper")
    print(loaded)
    if name in benchmark_names():
        card = load_card(name)
        unknown = "not described, so a star marks its figures beside published ones. Add --copy WORDS."
        print(f"Copy: {loaded.copy or unknown}")
        print(f"Split: {card.split_status}\nTerms: {card.terms}\nCite: {card.citation}")
