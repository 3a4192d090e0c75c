"""What `fslkit classify` says about a classifier."""

import unicodedata
from collections import Counter
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fslkit.apply.classifier.learner import Learner

HELD_OUT = 10  # examples of each class that the leave-one-out check tries


def examples_report(classifier: "Learner", before: list[str]) -> str:
    """After corrections. It names each new class, so that a typing mistake shows."""
    support = classifier.examples_
    corrected = len(support.corrected_labels)
    lines = [f"With {corrected:,} corrected photos, there are {len(support.keys):,} examples."]
    if new := [name for name in support.names if name not in before]:
        lines.append(f"New classes: {', '.join(new)}.")
    if gone := [name for name in before if name not in support.names]:
        lines.append(f"Dropped, since no example is left: {', '.join(gone)}.")
    return "\n".join(lines)


def classes_report(classifier: "Learner", counts: Counter[Any]) -> str:
    """Each class's examples, photos and leave-one-out check, and what to bear in mind."""
    checks = classifier.leave_one_out(HELD_OUT)
    sizes = dict(zip(checks, classifier.labels_.bincount(minlength=len(checks)).tolist()))
    rows = [("class", "support", "predicted", "leave-one-out")]
    for name, (right, tried) in checks.items():
        check = f"{right} of {tried} right" if tried else "not tested"
        rows.append((str(name), str(sizes[name]), str(counts[name]), check))
    others = [name for name in {*counts, classifier.unknown} if name is not None and name not in checks]
    rows += [(str(name), "", str(counts[name]), "") for name in others]
    width = max(_width(row[0]) for row in rows)
    lines = [
        f"{name}{' ' * (width - _width(name))}  {size:>7}  {count:>9}  {check}".rstrip()
        for name, size, count, check in rows
    ]

    if too_small := [str(name) for name, size in sizes.items() if size < 2]:
        lines.append(f"Not tested, since a class needs two examples for it: {', '.join(too_small)}.")
    done = sum(tried for _, tried in checks.values())
    usual = sum(min(size, HELD_OUT) for size in sizes.values() if size > 1)
    if done < usual:
        lines.append(
            f"The check is costly with this model, so it held out only {done} examples, not {usual}."
        )
    if done:
        lines.append(
            "Examples that look alike flatter the leave-one-out check. --review and --check measure."
        )
    if classifier.unknown is not None and not classifier.has_own_floor_:
        lines.append(
            f"The floor for '{classifier.unknown}' is a general one, and not from your own examples."
        )
    if classifier.transduction_:
        lines.append("Transductive: each label depends on the other queries too.")
    elif classifier.transductive:
        lines.append("--transductive had no effect, since this model does not compare plain vectors.")
    if classifier.calibration_ is None:
        lines.append(
            "This model has no calibration here. Its confidences rank the queries, but are not probabilities."
        )
    return "\n".join(lines)


def _width(text: str) -> int:
    """In a terminal, where a Chinese character takes two columns."""
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)
