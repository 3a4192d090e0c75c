"""The labels of a folder of photos, and what to do with them: write, review, check and sort."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fslkit.apply.labelling.checking import Check
from fslkit.apply.labelling.inputs import find_answers
from fslkit.apply.labelling.label_sheets import NONE, TAKEN_BACK, Answers, as_classes
from fslkit.apply.labelling.outputs import check_page, check_sorted
from fslkit.apply.labelling.photo import Photo
from fslkit.apply.labelling.picture_cache import content_key
from fslkit.apply.labelling.review import ToReview, show_page, write_page
from fslkit.apply.labelling.sorting import UNREAD, folder_names, sort_photos
from fslkit.apply.labelling.support import Support
from fslkit.apply.labelling.table import write_table
from fslkit.apply.spreadsheet import ENCODING
from fslkit.data.folders import Sources
from fslkit.data.reading.images import Reader, Source
from fslkit.errors import FslkitError, check_at_least
from fslkit.storage.outputs import check_apart, check_outputs, writing

SUGGESTED = 10
SAMPLED = 50


def by_key(answers: Answers, classes: list[Any], unknown: Any, reader: Reader) -> dict[str, Any]:
    """Each checked picture's key -> its label, as `as_classes` gives it."""
    labels: dict[str, Any] = {}
    for source, label in zip(answers.sources, as_classes(answers.labels, classes, unknown)):
        key = content_key(source if isinstance(source, Path) else reader(source))
        if labels.setdefault(key, label) != label:
            raise FslkitError(f"{source} is checked as {label!r}, and also as {labels[key]!r}. Keep one.")
    return labels


def with_checks(photos: list[Photo], support: Support, unknown: Any) -> list[Photo]:
    """A checked photo gets its true label, unless it is an example or was corrected."""
    truth = _stored_checks(support, unknown)
    return [
        photo._replace(label=truth[photo.key], confidence=1.0)
        if photo.key in truth and not photo.taught
        else photo
        for photo in photos
    ]


def _stored_checks(support: Support, unknown: Any) -> dict[str, Any]:
    labels = as_classes(list(support.checks.values()), support.classes.tolist(), unknown)
    return _that_hold(dict(zip(support.checks, labels)), unknown)


def _that_hold(labels: dict[str, Any], unknown: Any) -> dict[str, Any]:
    none = NONE if unknown is None else unknown
    return {key: none if label is None else label for key, label in labels.items() if label != TAKEN_BACK}


def untaught(photos: list[Photo]) -> list[Photo]:
    """Those that the model labelled by itself. Of copies of one picture, only one."""
    return list({photo.key: photo for photo in photos if not photo.taught}.values())


@dataclass(frozen=True, repr=False)
class Labelling:
    """What `Classifier.label` gives."""

    photos: list[Photo]
    unread: list[Source]  # the pictures that could not be read,
    broken: list[str]  # and why
    teaching: list[Photo]  # in the order in which their labels would teach the most
    examples: Support
    reader: Reader
    unknown: Any
    uncorrected: Callable[[list[Photo]], list[Photo]]  # labels photos as if they had not been corrected

    def __repr__(self) -> str:
        return f"Labelling of {len(self.photos):,} photos, and {len(self.unread):,} that cannot be read"

    @property
    def none(self) -> Any:
        """The label of a photo that is of none of the classes."""
        return NONE if self.unknown is None else self.unknown

    @property
    def counts(self) -> Counter[Any]:
        return Counter(photo.label for photo in self.photos)

    def suggested(self, count: int = SUGGESTED) -> list[Photo]:
        """The photos to label next, 200 at most: doubtful ones that are like many other doubtful ones."""
        check_at_least(1, count=count)
        return self.teaching[:count]

    def sample(self, count: int = SAMPLED) -> list[Photo]:
        """Photos at random, to check. Their checksums choose them, so each round offers the same ones."""
        check_at_least(1, count=count)
        return sorted(untaught(self.photos), key=lambda photo: photo.key)[:count]

    def to_csv(self, path: str | Path, *, force: bool = False) -> None:
        """The columns `path`, `label` and `confidence`, for Excel or pandas."""
        path = Path(path).expanduser()
        self._check_files(path)
        with (
            writing(path, force) as temporary,
            temporary.open("w", encoding=ENCODING, errors="backslashreplace", newline="") as stream,
        ):
            write_table((photo[:3] for photo in self.photos), stream, "\r\n")

    def review(
        self, path: str | Path, checked: Sources = None, *, show: bool = False, force: bool = False
    ) -> None:
        """One HTML page, on which to correct and check the labels. `checked` is an earlier CSV of checks.

        In a notebook, `show` also puts the page below the cell.
        """
        path = Path(path).expanduser()
        self._check_files(path)
        check_page(path, len(self.photos))
        check_outputs([path], force)
        truth = {} if checked is None else self._truth(checked, None)
        shown = ToReview(
            self.photos, self.suggested(), self.sample(), self.broken, self.examples, self.reader, self.none
        )
        write_page(shown, _stored_checks(self.examples, self.unknown) | truth, path, force)
        if show:
            show_page(path)

    def check(self, X: Sources, y: Sequence[Any] | None = None) -> Check:
        """The accuracy on photos whose true labels are in a CSV, in class folders, or in `y`.

        A corrected photo counts with the label that it would get without that correction. To leave it out
        would flatter, since people correct the mistakes.
        """
        truth, photos = self._truth(X, y), {photo.key: photo for photo in self.photos}
        found = [photos[key] for key in truth if key in photos]
        corrected = [photo for photo in found if photo.key in self.examples.corrected_labels]
        fair = untaught(found + self.uncorrected(corrected))
        true, predicted = [truth[photo.key] for photo in fair], [photo.guess for photo in fair]
        return Check(true, predicted, len(found) - len(fair), len(truth) - len(found))

    def sort_into(self, folder: str | Path, *, force: bool = False) -> list[Path]:
        """Copy each photo into its label's folder, and a broken one into `not labelled`. Gives the copies."""
        folder = Path(folder).expanduser()
        self._check_files(folder)
        check_sorted(folder, [source for source in self.examples.sources if isinstance(source, Path)])
        names = folder_names([*self.examples.names, str(self.none), *map(str, self.counts)])
        pairs = [(photo.source, names[str(photo.label)]) for photo in self.photos]
        pairs += [
            (path, UNREAD) for path in self.unread if isinstance(path, Path) and os.access(path, os.R_OK)
        ]
        return sort_photos([(path, name) for path, name in pairs if isinstance(path, Path)], folder, force)

    def _truth(self, X: Sources, y: Sequence[Any] | None) -> dict[str, Any]:
        """Each checked picture's key -> its label."""
        among = [*(photo.source for photo in self.photos), *self.unread]
        answers = X if isinstance(X, Answers) else find_answers(X, y, among)
        labels = by_key(answers, self.examples.classes.tolist(), self.unknown, self.reader)
        return _that_hold(labels, self.unknown)

    def _check_files(self, output: Path) -> None:
        if not self.photos:
            raise FslkitError(
                "\n".join([f"No query got a label, so {output} was not written.", *self.broken])
            )
        if not all(isinstance(photo.source, Path) for photo in self.photos):
            raise FslkitError(f"{output} names each photo's file, and some are only in memory. Give paths.")
        pictures = [*(photo.source for photo in self.photos), *self.unread, *self.examples.sources]
        check_apart([output], [picture for picture in pictures if isinstance(picture, Path)])
