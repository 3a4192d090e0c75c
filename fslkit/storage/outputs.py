"""The one rule for every output: replace only what the kit wrote, and nobody has changed since.

A hidden file in the outputs' folder lists what was written there, with checksums, so it moves with them.
`force` overrides the rule, but never for an input.
"""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from xml.etree import ElementTree

from filelock import FileLock

from fslkit.errors import FslkitError
from fslkit.storage import scratch_folder, write_json
from fslkit.storage.digests import checksum, digest

LIST = ".fslkit-written"
FORCED = "FSLKIT_FORCE"  # how `fslkit run --force` tells its notebooks
TEXT = (".csv", ".html", ".htm", ".json", ".md", ".py", ".svg", ".tex")  # git may change their line ends


def content_mark(file: Path) -> str:
    """Of all that a person could change. What a program adds when it only opens the file is left out."""
    with suppress(ValueError, LookupError, TypeError, ElementTree.ParseError):  # not what its name says
        if file.suffix == ".ipynb":  # a cell that was run counts as changed
            cells = json.loads(file.read_bytes())["cells"]
            return digest([(c["cell_type"], "".join(c["source"]), c.get("execution_count")) for c in cells])
        if file.name.endswith(".aux.xml"):  # QGIS keeps its statistics of a map there
            added = ["Histograms", "Metadata", "Description", "ColorInterp"]
            return digest(ElementTree.canonicalize(from_file=file, strip_text=True, exclude_tags=added))
    if file.suffix.lower() in TEXT:
        return checksum(file.read_bytes().replace(b"\r\n", b"\n"))[:16]
    return checksum(file)[:16]


def written(folder: Path) -> dict[str, str]:
    """Each file that the kit wrote, by its path in `folder` -> its checksum then."""
    with suppress(OSError, ValueError, TypeError):  # with no list that can be read, no file is the kit's
        return dict(json.loads((folder / LIST).read_bytes()))
    return {}


def check_writable(target: Path, folder: Path) -> None:
    nearest = next(place for place in (folder.absolute(), *folder.absolute().parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise FslkitError(f"Cannot write {target}, since {nearest} is not a writable folder.")


def check_apart(targets: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """No output is another output, or an input. Of a folder, that is each file that the kit never wrote."""
    seen: set[str] = set()
    read = [path.expanduser() for path in inputs if path]
    for target in filter(None, targets):
        if (name := str(target.resolve()).casefold()) in seen:  # Windows and macOS ignore case
            raise FslkitError(f"{target} is given for two outputs. Give each its own name.")
        seen.add(name)
        if target.is_file() and any(_is_read(target, path) for path in read):
            raise FslkitError(
                f"{target} is an input of this job, so it is never replaced. Give another name."
            )


def _is_read(target: Path, given: Path) -> bool:
    if given.is_dir():
        return target.resolve().is_relative_to(given.resolve()) and target.name not in written(target.parent)
    return given.exists() and target.samefile(given)


def check_outputs(
    targets: Iterable[Path | None],
    force: bool = False,
    folder: Path | None = None,
    is_ours: Callable[[Path], bool] | None = None,
) -> None:
    """The rule. A job calls it before its work, and `writing_all` does again at the end.

    `folder` has the list, if the targets' own does not. A file with a checksum in it has `is_ours` instead.
    """
    force, listed = force or FORCED in os.environ, folder and written(folder)
    for target in filter(None, targets):
        check_writable(target, target.parent)
        if target.exists() and not target.is_file():
            raise FslkitError(f"{target} exists, and is not a file. Give another name.")
        if force or not target.exists() or not target.stat().st_size or (is_ours and is_ours(target)):
            continue
        name = target.relative_to(folder or target.parent).as_posix()
        before = None if is_ours else (listed or written(folder or target.parent)).get(name)
        if before != content_mark(target):
            cause = "has been changed since fslkit wrote it" if before else "is not known as fslkit's own"
            raise FslkitError(
                f"{target} exists, and {cause}. Move it or write elsewhere, or replace it with --force "
                "(in Python, force=True)."
            )


@contextmanager
def writing_all(
    targets: Sequence[Path], folder: Path, force: bool = False, is_ours: Callable[[Path], bool] | None = None
) -> Iterator[list[Path]]:
    """A temporary path for each target below `folder`. If the block succeeds, they move there in order."""
    check_outputs(targets, force, folder, is_ours)
    names = [target.relative_to(folder).as_posix() for target in targets]
    with scratch_folder(folder) as scratch:
        for name in names:
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        yield [scratch / name for name in names]
        with listing(folder) as listed:
            check_outputs(targets, force, folder, is_ours)  # one may have been edited during the work
            for name, target in zip(names, targets):
                target.parent.mkdir(parents=True, exist_ok=True)
                (scratch / name).replace(target)
                if not is_ours:
                    listed[name] = content_mark(target)


@contextmanager
def writing(
    target: Path, force: bool = False, is_ours: Callable[[Path], bool] | None = None
) -> Iterator[Path]:
    """The same for one file."""
    with writing_all([target], target.parent, force, is_ours) as (temporary,):
        yield temporary


def write_texts(texts: Mapping[Path, str], folder: Path, force: bool = False) -> None:
    """Each file's text, in UTF-8."""
    with writing_all(list(texts), folder, force) as temporaries:
        for temporary, text in zip(temporaries, texts.values()):
            temporary.write_text(text, encoding="utf-8")


@contextmanager
def listing(folder: Path) -> Iterator[dict[str, str]]:
    """A folder's list, to change. One job at a time does, so that none undoes what another wrote."""
    with FileLock(Path(tempfile.gettempdir(), f"fslkit-{digest(str(Path.home()))}.lock")):
        before = written(folder)
        listed = dict(before)
        try:
            yield listed
        finally:
            if listed != before:
                write_json(folder / LIST, dict(sorted(listed.items())))
