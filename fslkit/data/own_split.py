"""A user's own lists of training, validation and test classes, for any dataset."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from fslkit.data.benchmarks.cards import Splits, class_key
from fslkit.data.folders import SPLITS
from fslkit.data.reading.walking import plain
from fslkit.errors import FslkitError
from fslkit.settings import read_table


def own_split(given: str | Path | Mapping[str, Any], classes: Collection[str]) -> Splits:
    """From a JSON or TOML file, or a dictionary. A name may be spelt as another copy spells it."""
    lists, source = (given, "split") if isinstance(given, Mapping) else (read_table(Path(given)), str(given))
    for part in SPLITS:
        if not isinstance(lists.get(part), list | tuple):
            raise FslkitError(f"{source} needs a list of classes under {part!r}. It may be empty.")
    splits = {part: [_class_named(str(name), classes, source) for name in lists[part]] for part in SPLITS}
    places: dict[str, str] = {}
    for part in SPLITS:
        for name in splits[part]:
            if name in places:
                raise FslkitError(f"{source} has {name!r} in {places[name]} and again in {part}. Keep one.")
            places[name] = part
    return splits


def _class_named(name: str, classes: Collection[str], source: str) -> str:
    if plain(name) in classes:
        return plain(name)
    alike = [one for one in classes if class_key(one) == class_key(plain(name))]
    if len(alike) != 1:
        raise FslkitError(
            f"{source} has {name!r}, which is not one of the dataset's classes. "
            f"They have names such as {', '.join(map(repr, alike or list(classes)[:3]))}."
        )
    return alike[0]
