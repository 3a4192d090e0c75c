"""The review page: one HTML file that holds its thumbnails, its style and its script."""

import html
import json
import os
from collections import Counter
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, TypedDict
from urllib.parse import quote

from fslkit.apply.labelling.photo import Photo
from fslkit.apply.labelling.support import Support
from fslkit.apply.labelling.table import path_cell
from fslkit.apply.labelling.thumbnails import remembered_name, thumbnail
from fslkit.data.notes import say
from fslkit.data.reading.images import Reader
from fslkit.progress_bars import UNATTENDED, tqdm
from fslkit.storage.digests import digest
from fslkit.storage.outputs import write_texts


class ToReview(NamedTuple):
    """What the page shows of a `Labelling`."""

    photos: list[Photo]
    suggested: list[Photo]
    sample: list[Photo]
    broken: list[str]
    examples: Support
    reader: Reader
    none: Any


class PagePhoto(TypedDict):
    """A photo, as the page's script gets it."""

    key: str
    path: str  # as the CSV names it
    name: str
    link: str  # to the file, from the page
    label: str  # without regard to its check
    confidence: float
    second: str
    nearest: int | None  # which of the page's examples
    taught: bool
    corrections: str | None  # its answer of each kind, from earlier rounds
    checks: str | None


class Example(TypedDict):
    key: str
    name: str
    label: str


class Page(TypedDict):
    place: str  # the browser keeps the answers under this name, for each job that was written there
    marks: list[str]  # of the job's first examples, by which it is known again
    classes: list[str]
    added: list[str]  # the classes that corrections added
    none: str
    cards: list[PagePhoto]  # the least sure first
    suggested: list[str]  # keys
    sample: list[str]
    examples: dict[int, Example]
    thumbnails: dict[str, str]  # by key
    broken: list[str]


def write_page(labelling: ToReview, checked: Mapping[str, Any], path: Path, force: bool) -> None:
    support, reader = labelling.examples, labelling.reader
    # Among the photos that are none of the classes, the doubtful ones are those that do lean to a class.
    photos = sorted(labelling.photos, key=lambda photo: (photo.confidence, -photo.probabilities.max()))
    sources = {key: source for key, source in zip(support.keys, support.sources) if source is not None}
    sources |= {photo.key: photo.source for photo in photos}
    examples, names = {}, support.names
    for row in {photo.nearest for photo in photos if photo.nearest is not None}:
        key, source = support.keys[row], sources.get(support.keys[row])
        name = source.name if isinstance(source, Path) else remembered_name(key)
        examples[row] = Example(key=key, name=name, label=names[int(support.labels[row])])
    keys = {photo.key for photo in photos} | {example["key"] for example in examples.values()}
    small = {
        key: thumbnail(sources.get(key), key, reader)
        for key in tqdm(keys, "thumbnails", leave=False, delay=1)
    }
    if any(key and not small[key] for key in keys):
        say("A saved classifier holds no pictures. To see its examples on the page, add them to the queries.")
    cards = [_card(photo, support.corrected_labels, checked, path) for photo in photos]
    counts = Counter(card["name"] for card in cards)
    for card, photo in zip(cards, photos):
        if counts[card["name"]] > 1:  # cameras repeat their names
            card["name"] = f"{Path(str(photo.source)).absolute().parent.name}/{card['name']}"
    first = support.first_examples or {("", name) for name in support.first_classes}
    page = Page(
        place=digest(str(path.resolve())),
        marks=sorted(digest(example)[:8] for example in first),
        classes=names,
        added=[name for name in names if name not in support.first_classes],
        none=str(labelling.none),
        cards=cards,
        suggested=[photo.key for photo in labelling.suggested],
        sample=[photo.key for photo in labelling.sample],
        examples=examples,
        thumbnails=small,
        broken=labelling.broken,
    )
    write_texts({path: _html(page)}, path.parent, force)


def show_page(path: Path) -> None:
    """Below a notebook's cell. Jupyter lets a page keep and download answers there, but not in its viewer."""
    from IPython.display import display

    if UNATTENDED in os.environ:
        print(f"Run this cell in Jupyter to see {path.name} here.")
        return
    page = html.escape(path.read_text(encoding="utf-8"))
    frame = f'<iframe title="Review the labels" style="width: 100%; height: 720px" srcdoc="{page}"></iframe>'
    display({"text/html": frame, "text/plain": f"The review page, {path.name}"}, raw=True)


def _card(photo: Photo, corrections: Mapping[str, str], checked: Mapping[str, Any], page: Path) -> PagePhoto:
    file = Path(str(photo.source))
    return PagePhoto(
        key=photo.key,
        path=path_cell(file),
        name=file.name,
        link=_link(file.absolute(), page.absolute()),
        label=str(photo.guess),
        confidence=round(float(photo.probabilities.max()), 4),
        second=str(photo.second),
        nearest=photo.nearest,
        taught=photo.taught,
        corrections=str(photo.label) if photo.key in corrections else None,
        checks=str(checked[photo.key]) if photo.key in checked else None,
    )


def _link(file: Path, page: Path) -> str:
    if file.drive != page.drive:
        return file.as_uri()
    return "./" + quote(os.fsencode(Path(os.path.relpath(file, page.parent)).as_posix()))


def _html(page: Page) -> str:
    """With no `<` in the data, no name can end its element. The script only ever shows names as text."""
    folder = files("fslkit.apply.labelling") / "page"
    template, style, answers, script = (
        (folder / name).read_text(encoding="utf-8")
        for name in ("page.html", "page.css", "answers.js", "page.js")
    )
    data = json.dumps(page, separators=(",", ":"), sort_keys=True).replace("<", "\\u003c")
    return template.format(style=style, script=answers + script, data=data)
