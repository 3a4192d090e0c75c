"""The command that labels a user's pictures."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

from typer import Argument, Option

from fslkit import importing
from fslkit.cli import options
from fslkit.errors import FslkitError, check_name

if TYPE_CHECKING:
    from fslkit.apply.classifier.command_files import Job
    from fslkit.apply.classifier.learner import Learner
    from fslkit.data.reading.images import Reader

MODEL = "frozen-dinov2"
SUPPORT = (
    "A subfolder of examples for each class, a CSV of labels or its folder, a zip, or a saved classifier."
)


def classify(
    support: Annotated[Path, Argument(metavar="SUPPORT_OR_SAVED", help=SUPPORT)],
    queries: Annotated[
        list[Path] | None, Argument(metavar="QUERY...", help="Pictures, or folders of them.")
    ] = None,
    model: Annotated[
        str, Option(help=f"A frozen model, timm:NAME, or a run's folder. [default: {MODEL}]")
    ] = "",
    table: Annotated[Path | None, Option("--csv", help="Write the table here.", dir_okay=False)] = None,
    save: Annotated[Path | None, Option(help="Write the classifier here.", dir_okay=False)] = None,
    review: Annotated[
        Path | None,
        Option(metavar="FILE.html", help="Write a page on which to correct and check the labels."),
    ] = None,
    corrections: Annotated[
        list[Path] | None, Option(metavar="CSV", help="Add these photos as examples. Repeat it for several.")
    ] = None,
    check: Annotated[
        Path | None, Option(metavar="CSV", help="Give the accuracy on these photos, which keep these labels.")
    ] = None,
    path: Annotated[
        str, Option("--path", metavar="COLUMN", help="A CSV's column of pictures, or FOLDER/FILE for two.")
    ] = "",
    label: Annotated[str, Option("--label", metavar="COLUMN", help="A CSV's column of labels.")] = "",
    sort_into: Annotated[
        Path | None, Option(metavar="DIR", help="Copy each photo into its label's folder here.")
    ] = None,
    framing: Annotated[str, Option(help="whole, or crop for the middle square. [default: whole]")] = "",
    unknown: Annotated[bool, Option("--unknown", help="Say 'none of these' of a far query.")] = False,
    transductive: Annotated[
        bool, Option("--transductive", help="Let the queries inform each other.")
    ] = False,
    changes: options.Changes = None,
    bands: options.Bands = "",
    limits: options.Range = "",
    imports: options.Imports = None,
    force: options.Force = False,
) -> None:
    """Label pictures from a few examples of each class, and review, correct, check and sort them."""
    from fslkit.apply.classifier.command_files import find_job
    from fslkit.apply.classifier.report import examples_report
    from fslkit.apply.labelling.label_sheets import NONE, Columns
    from fslkit.data.reading.images import Reader

    check_name("framing", framing or "whole", ("whole", "crop"))
    settings, reader = options.settings(changes), Reader(**options.reading(bands, limits))
    output = sys.stdout  # if the table goes there, it goes alone
    with redirect_stdout(sys.stderr if queries and not table else output):
        files = support, queries or [], corrections or [], check, table, save, review, sort_into
        model_files = options.inputs("", [model or MODEL], imports, [settings])
        job = find_job(*files, Columns(path, label), model_files, force)
        options.check_models([model or MODEL], imports)  # last, since a file to import may load torch

        with importing():  # only now, since torch takes seconds to load
            from fslkit.apply.classifier.learner import Learner
            from fslkit.runs import open_model

        if job.examples is None:
            classifier = Learner.load(support)
            _check_agrees(classifier, support, model, framing, transductive, reader, bool(settings))
            if unknown and classifier.unknown is None:
                classifier.unknown = NONE
            before = classifier.examples_.names
            classifier.add_answers(job.corrections)
        else:
            before = [str(name) for name in job.examples.classes]
            classifier = Learner(
                open_model(model or MODEL, **settings),
                framing=framing or "whole",
                transductive=transductive,
                unknown=NONE if unknown else None,
                bands=reader.bands,
                limits=reader.limits,
            ).fit_examples(job.examples, job.corrections)
        if job.corrections:
            print(examples_report(classifier, before))
        if job.checked is not None:
            classifier.add_checks(job.checked)
        if job.save:
            classifier.save(job.save, force=job.force_save)
            print(f"Saved the classifier as {job.save}. Give that file in the place of the examples.")
        if job.photos:
            _label(classifier, job, output)


def _label(classifier: "Learner", job: "Job", output: TextIO) -> None:
    from fslkit.apply.classifier.report import classes_report
    from fslkit.apply.labelling.table import write_table

    labelling = classifier.label(job.photos)
    if job.table:
        labelling.to_csv(job.table, force=job.force)
    else:  # the stream makes the system's line end of "\n"
        write_table((photo[:3] for photo in labelling.photos), output, "\n")
    print(f"\n{classes_report(classifier, labelling.counts)}")
    if job.checked is not None:
        print(f"\n{labelling.check(job.checked)}\n")
    if job.table:
        print(f"Wrote {len(labelling.photos)} rows to {job.table}.")
    if job.review:
        labelling.review(job.review, force=job.force)
        print(f"Wrote {job.review}. Open it in a browser to correct and check the labels.")
    if job.sort_into:
        copies = labelling.sort_into(job.sort_into, force=job.force)
        print(f"{job.sort_into} has a copy of {len(set(copies))} photos, by label.")
    if broken := labelling.broken:
        raise FslkitError("\n".join([f"{len(broken)} of {len(job.photos)} queries have no label.", *broken]))


def _check_agrees(
    saved: "Learner",
    path: Path,
    model: str,
    framing: str,
    transductive: bool,
    reader: "Reader",
    sets: bool,
) -> None:
    """A saved classifier's examples are encoded already, so an option that would change that cannot hold."""
    differs = {
        "--model": model not in ("", saved.model_.name),
        "--framing": framing not in ("", saved.framing),
        "--transductive": transductive and not saved.transductive,
        "--bands": reader.bands not in ((), saved.reader_.bands),
        "--range": reader.limits not in ((), saved.reader_.limits),
        "--set": sets,
    }
    if wrong := [option for option, differ in differs.items() if differ]:
        raise FslkitError(
            f"{path} keeps the settings that it was saved with. Leave out {' and '.join(wrong)}, "
            "or give the examples in its place."
        )
