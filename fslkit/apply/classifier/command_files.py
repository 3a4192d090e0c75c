"""All the files of one `fslkit classify`, found and checked before any work. It loads no heavy library."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fslkit.apply.labelling.inputs import Examples, find_answers, find_examples, find_queries, is_saved
from fslkit.apply.labelling.label_sheets import Answers, Columns, is_sheet
from fslkit.apply.labelling.outputs import check_page, check_sorted, keeps_answers, read_header
from fslkit.apply.labelling.picture_cache import content_key
from fslkit.apply.spreadsheet import NoHeading, read_sheet
from fslkit.data.reading.images import Source, is_picture
from fslkit.errors import FslkitError
from fslkit.storage.outputs import check_apart, check_outputs


class Job(NamedTuple):
    examples: Examples | None  # None for a saved classifier
    photos: list[Source]
    corrections: list[Answers]
    checked: Answers | None
    table: Path | None
    save: Path | None
    review: Path | None
    sort_into: Path | None
    force: bool
    force_save: bool  # never for the classifier that the job goes on from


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
    model_files: Sequence[Path],
    force: bool,
) -> Job:
    table, save, review, sort_into = (path and path.expanduser() for path in (table, save, review, sort_into))
    support = support.expanduser()
    if not queries and (not save or check or table or review or sort_into):
        raise FslkitError("Give the pictures to label, after the examples. Only --save needs none.")
    examples = None if is_saved(support) else find_examples(support, None, columns)
    photos = find_queries(queries) if queries else []
    sheets = [path.expanduser() for path in (*corrections, check, examples and examples.sheet) if path]
    _check_named(columns, sheets)

    for path in filter(None, (table, save, review)):
        if is_picture(path):
            raise FslkitError(f"{path} is the name of a picture. Give another name.")
    pictures = [one for one in (*photos, *(examples.sources if examples else [])) if isinstance(one, Path)]
    goes_on = bool(save and examples is None and save.exists() and save.samefile(support))
    check_apart([table, save, review, sort_into], [*sheets, *pictures, *model_files])
    check_apart([table, review, None if goes_on else save], [support] if support.is_file() else [])
    if review:
        check_page(review, len(photos))
    check_outputs([table, review], force)
    if sort_into:
        check_sorted(sort_into, pictures)
        for folder in (support, *queries):
            if sort_into.resolve().is_relative_to(folder.expanduser().resolve()):
                raise FslkitError(
                    f"The next run would read the copies too. Sort into a folder outside {folder}."
                )
    answers = [find_answers(sheet, None, photos, columns) for sheet in corrections]
    checked = find_answers(check, None, photos, columns) if check else None
    if save:
        answered = {content_key(source) for one in [*answers, checked] if one for source in one.sources}
        kept = read_header(support) if examples is None else {}
        check_outputs([save], force, is_ours=partial(keeps_answers, new=kept, answered=answered))
    return Job(
        examples, photos, answers, checked, table, save, review, sort_into, force, force and not goes_on
    )


def _check_named(columns: Columns, sheets: list[Path]) -> None:
    """A column that no CSV has is a typing mistake. The usual headings must not stand in for it."""
    for option, names in {"--path": columns.path.split("/"), "--label": [columns.label]}.items():
        if any(names) and not any(_has(sheet, names) for sheet in filter(is_sheet, sheets)):
            raise FslkitError(f"{option} names {' and '.join(names)}, but no CSV here has such a column.")


def _has(sheet: Path, names: list[str]) -> bool:
    with suppress(NoHeading):
        return bool(read_sheet(sheet, {name: [name] for name in names}).header)
    return False
