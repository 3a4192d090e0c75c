"""All the files of one `fslkit classify`, found and checked before any work. It loads no heavy library."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fslkit.apply.inputs import Examples, find_answers, find_examples, find_queries, is_saved
from fslkit.apply.label_sheets import Answers, Columns, is_sheet
from fslkit.apply.outputs import check_page, check_saved, check_sorted, check_table
from fslkit.apply.spreadsheet import NoHeading, read_sheet
from fslkit.data.images import Source, is_picture
from fslkit.errors import FslkitError


class Job(NamedTuple):
    examples: Examples | None  # None for a saved classifier
    photos: list[Source]
    corrections: list[Answers]
    checked: Answers | None
    table: Path | None
    save: Path | None
    review: Path | None
    sort_into: Path | None


def find_job(
    support: Path,
    queries: Sequence[Path],
    corrections: Sequence[Path],
    check: Path | None,
    table: Path | None,
    save: Path | None,
    review: Path | None,
    sort_into: Path | None,
    columns: Columns,
) -> Job:
    table, save, review, sort_into = (path and path.expanduser() for path in (table, save, review, sort_into))
    support = support.expanduser()
    if not queries and (not save or check or table or review or sort_into):
        raise FslkitError("Give the pictures to label, after the examples. Only --save needs none.")
    examples = None if is_saved(support) else find_examples(support, None, columns)
    photos = find_queries(queries) if queries else []
    sheets = [path.expanduser() for path in (*corrections, check, examples and examples.sheet) if path]
    _check_named(columns, sheets)

    outputs = {"--csv": table, "--save": save, "--review": review, "--sort-into": sort_into}
    _check_apart(outputs, sheets)
    if table:
        check_table(table)
    if save:
        check_saved(save)
    if review:
        check_page(review, len(photos))
    if sort_into:
        pictures = [*photos, *(examples.sources if examples else [])]
        check_sorted(sort_into, [picture for picture in pictures if isinstance(picture, Path)])
        for folder in (support, *queries):
            if sort_into.resolve().is_relative_to(folder.expanduser().resolve()):
                raise FslkitError(
                    f"The next run would read the copies too. Sort into a folder outside {folder}."
                )
    answers = [find_answers(sheet, None, photos, columns) for sheet in corrections]
    checked = find_answers(check, None, photos, columns) if check else None
    return Job(examples, photos, answers, checked, table, save, review, sort_into)


def _check_named(columns: Columns, sheets: list[Path]) -> None:
    """A column that no CSV has is a typing mistake. The usual headings must not stand in for it."""
    for option, names in {"--path": columns.path.split("/"), "--label": [columns.label]}.items():
        if any(names) and not any(_has(sheet, names) for sheet in filter(is_sheet, sheets)):
            raise FslkitError(f"{option} names {' and '.join(names)}, but no CSV here has such a column.")


def _has(sheet: Path, names: list[str]) -> bool:
    with suppress(NoHeading):
        return bool(read_sheet(sheet, {name: [name] for name in names}).header)
    return False


def _check_apart(outputs: dict[str, Path | None], sheets: list[Path]) -> None:
    """No output takes the place of a picture, of a CSV that is read, or of another output."""
    taken = {sheet.resolve(): "has labels that this command reads" for sheet in sheets}
    for option, path in outputs.items():
        if path is None:
            continue
        if is_picture(path):
            raise FslkitError(f"{option} {path} is the name of a picture. Give another name.")
        if cause := taken.get(path.resolve()):
            raise FslkitError(f"{option} {path} {cause}. Give another name.")
        taken[path.resolve()] = f"is also given to {option}"
