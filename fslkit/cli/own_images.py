"""The command that labels a user's pictures."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fslkit.apply.table import ENCODING, check_table, write_table
from fslkit.cli import options
from fslkit.errors import FslkitError, check_name
from fslkit.storage import atomic

if TYPE_CHECKING:
    from fslkit.apply.classifier import Classifier

UNKNOWN = "none of these"
HELD_OUT = 10  # examples of each class that the leave-one-out check tries


def classify(
    support: Annotated[
        Path, Argument(metavar="SUPPORT_FOLDER", help="A subfolder of examples for each class.")
    ],
    queries: Annotated[list[Path], Argument(metavar="QUERY...", help="Pictures, or folders of them.")],
    model: Annotated[str, Option(help="A frozen model, timm:NAME, or a run's folder.")] = "frozen-dinov2",
    file: Annotated[Path | None, Option("--csv", help="Write the table here.", dir_okay=False)] = None,
    framing: Annotated[str, Option(help="whole, or crop for each picture's middle square.")] = "whole",
    unknown: Annotated[bool, Option("--unknown", help=f"Say '{UNKNOWN}' of a far query.")] = False,
    transductive: Annotated[
        bool, Option("--transductive", help="Let the queries inform each other.")
    ] = False,
    changes: options.Changes = None,
    bands: options.Bands = "",
    limits: options.Range = "",
    imports: options.Imports = None,
) -> None:
    """Label pictures from a few examples of each class."""
    from fslkit.apply.inputs import find_examples, find_queries
    from fslkit.data.images import Reader, is_picture

    check_name("framing", framing, ("whole", "crop"))
    settings, reader = options.settings(changes), Reader(**options.reading(bands, limits))
    examples, pictures = find_examples(support), find_queries(queries)
    if file is not None:
        file = file.expanduser()
        if is_picture(file):
            raise FslkitError(f"--csv {file} is the name of a picture. Give a name such as labels.csv.")
        check_table(file)
    options.check_models([model], imports)  # last, since a file to import may load torch

    from fslkit.apply.classifier import Classifier  # only now, since torch takes seconds to load
    from fslkit.runs import open_model

    classifier = Classifier(
        open_model(model, **settings),
        framing=framing,
        transductive=transductive,
        unknown=UNKNOWN if unknown else None,
        bands=reader.bands,
        limits=reader.limits,
    ).fit_examples(examples)
    broken: list[str] = []
    predictions = classifier.stream(pictures, broken)
    if file is None:
        counts = write_table(predictions, sys.stdout, "\n")  # the stream makes the system's line end of it
    else:
        with (
            atomic(file) as temporary,
            temporary.open("w", encoding=ENCODING, errors="backslashreplace", newline="") as stream,
        ):
            counts = write_table(predictions, stream, "\r\n")
            if not counts:
                raise FslkitError("\n".join([f"No query got a label, so {file} was not written.", *broken]))
    _report(classifier, counts)
    if file is not None:
        print(f"Wrote {counts.total()} rows to {file}.")
    if broken:
        raise FslkitError("\n".join([f"{len(broken)} of {len(pictures)} queries have no label.", *broken]))


def _report(classifier: "Classifier", counts: Counter[Any]) -> None:
    checks = classifier.leave_one_out(HELD_OUT)
    sizes = dict(zip(checks, classifier.labels_.bincount(minlength=len(checks)).tolist()))
    width = max(len(name) for name in [*checks, UNKNOWN])
    print(f"\n{'class':<{width}}  support  predicted  leave-one-out")
    for name, (right, tried) in checks.items():
        check = f"{right} of {tried} right" if tried else "not tested"
        print(f"{name:<{width}}  {sizes[name]:>7}  {counts[name]:>9}  {check}")
    if classifier.unknown:
        print(f"{UNKNOWN:<{width}}  {'':>7}  {counts[UNKNOWN]:>9}")
    if too_small := [name for name, size in sizes.items() if size < 2]:
        print(f"Not tested, since a class needs two examples for it: {', '.join(too_small)}.")
    done = sum(tried for _, tried in checks.values())
    usual = sum(min(size, HELD_OUT) for size in sizes.values() if size > 1)
    if done < usual:
        print(f"The check is costly with this model, so it held out only {done} examples, not {usual}.")
    if done:
        print(
            "Support pictures that look alike, such as shots of one scene, flatter the leave-one-out check."
        )
    if classifier.transductive:
        print("Transductive: each label depends on the other queries too.")
    if classifier.calibration_ is None:
        print(
            "This model has no calibration here. Its confidences rank the queries, but are not probabilities."
        )
