"""The command that labels a user's pictures."""

import csv
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fslkit.cli import options
from fslkit.errors import FslkitError
from fslkit.storage import atomic

if TYPE_CHECKING:
    from fslkit.apply.classifier import Classifier, Prediction

FORMULA = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet would run a cell that starts with one of these
UNKNOWN = "none of these"


def classify(
    support: Annotated[
        Path, Argument(metavar="SUPPORT_FOLDER", help="A subfolder of examples for each class.")
    ],
    queries: Annotated[list[Path], Argument(metavar="QUERY...", help="Pictures, or folders of them.")],
    model: Annotated[str, Option(help="A frozen model, timm:NAME, or a run's folder.")] = "frozen-dinov2",
    file: Annotated[Path | None, Option("--csv", help="Write the table here.", dir_okay=False)] = None,
    unknown: Annotated[bool, Option("--unknown", help=f"Say '{UNKNOWN}' of a far query.")] = False,
    transductive: Annotated[
        bool, Option("--transductive", help="Let the queries inform each other.")
    ] = False,
    changes: options.Changes = None,
    bands: options.Bands = "",
    limits: options.Range = "",
) -> None:
    """Label pictures from a few examples of each class."""
    from fslkit import Classifier, list_pictures
    from fslkit.data.images import is_picture
    from fslkit.runs import open_model

    if file is not None and is_picture(file):
        raise FslkitError(f"--csv {file} is the name of a picture. Give a name such as labels.csv.")
    pictures, reading = list_pictures(queries), options.reading(bands, limits)
    subject = open_model(model, **options.settings(changes))
    classifier = Classifier(
        subject, transductive=transductive, unknown=UNKNOWN if unknown else None, **reading
    )
    broken: list[str] = []
    counts = _write(classifier.fit(support).stream(pictures, broken), file)
    _report(classifier, counts)
    if file is not None:
        print(f"Wrote {counts.total()} rows to {file}.")
    if broken:
        raise FslkitError("\n".join([f"{len(broken)} of {len(pictures)} queries have no label.", *broken]))


def _write(predictions: Iterable["Prediction"], file: Path | None) -> Counter[Any]:
    """To the file, or else the screen. Returns how many got each label."""
    counts: Counter[Any] = Counter()
    with ExitStack() as stack:
        stream = sys.stdout
        if file is not None:
            temporary = stack.enter_context(atomic(file))
            stream = stack.enter_context(temporary.open("w", encoding="utf-8", newline=""))
        table = csv.writer(stream)
        table.writerow(["path", "label", "confidence"])
        for source, label, confidence, _ in predictions:
            path, name = _text(source), _text(label)
            path = "./" * path.startswith(FORMULA) + path  # still the same file
            table.writerow([path, "'" * name.lstrip(" ").startswith(FORMULA) + name, f"{confidence:.4f}"])
            counts[label] += 1
    return counts


def _text(name: object) -> str:
    return str(name).encode(errors="backslashreplace").decode()  # a file's name need not be valid Unicode


def _report(classifier: "Classifier", counts: Counter[Any]) -> None:
    checks, sizes = classifier.leave_one_out(), classifier.labels_.bincount().tolist()
    width = max(len(_text(name)) for name in [*checks, UNKNOWN])
    print(f"\n{'class':<{width}}  support  predicted  leave-one-out")
    for (name, (right, tried)), size in zip(checks.items(), sizes):
        check = f"{right} of {tried} right" if tried else "not tested"
        print(f"{_text(name):<{width}}  {size:>7}  {counts[name]:>9}  {check}")
    if classifier.unknown:
        print(f"{UNKNOWN:<{width}}  {'':>7}  {counts[UNKNOWN]:>9}")
    if untested := [_text(name) for name, (_, tried) in checks.items() if not tried]:
        print(f"Not tested, since a class needs two examples for it: {', '.join(untested)}.")
    print("Support pictures that look alike, such as shots of one scene, flatter the leave-one-out check.")
    if classifier.transductive:
        print("Transductive: each label depends on the other queries too.")
    if classifier.calibration_ is None:
        print("This model has no calibration. Its confidences rank the queries, but are not probabilities.")
