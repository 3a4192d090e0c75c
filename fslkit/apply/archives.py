"""Unpack a zip of examples or of students' work. It loads no heavy library."""

import lzma
import shutil
import zipfile
import zlib
from pathlib import Path

from fslkit.apply.shelves import content_key
from fslkit.errors import FslkitError
from fslkit.storage import atomic, cache_dir

MAX_MEMBERS = 20_000  # room for the most examples, with their folders and the files that macOS adds
MAX_GROWTH = 200  # times the zip's own size. Pictures hardly shrink, unless they are blank.
BY_HAND = "Unpack it with another program, and give that folder."


def unpacked(archive: Path) -> Path:
    """A folder in the cache with the zip's files. It has the zip's name, so that messages do too."""
    folder = cache_dir() / "unpacked" / content_key(archive) / archive.name
    if folder.is_dir():
        return folder
    try:
        with zipfile.ZipFile(archive, metadata_encoding="utf-8") as zipped, atomic(folder) as temporary:
            temporary.mkdir()
            for member in _members(zipped, archive, shutil.disk_usage(temporary).free):
                member.filename = member.filename.replace("\\", "/")  # as older PowerShells write them
                zipped.extract(member, temporary)  # it drops `..`, so nothing lands outside
    except UnicodeDecodeError as error:
        raise FslkitError(f"The names in {archive} are not in UTF-8. {BY_HAND}") from error
    except NotImplementedError as error:
        raise FslkitError(f"{archive} uses a compression that Python cannot read. {BY_HAND}") from error
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
        raise FslkitError(f"Cannot unpack {archive} ({error}). Give a whole zip file.") from error
    return folder


def _members(zipped: zipfile.ZipFile, archive: Path, room: int) -> list[zipfile.ZipInfo]:
    members = zipped.infolist()
    size, files = sum(one.file_size for one in members), [one.filename for one in members if not one.is_dir()]
    if len(members) > MAX_MEMBERS:
        raise FslkitError(f"{archive} has {len(members):,} files, which is too many. {BY_HAND}")
    if size > min(room, max(2**30, MAX_GROWTH * archive.stat().st_size)):
        raise FslkitError(f"{archive} would unpack to {size / 2**30:,.1f} GB, which is too much. {BY_HAND}")
    if any(member.flag_bits & 1 for member in members):
        raise FslkitError(f"{archive} is encrypted with a password. {BY_HAND}")
    if len(set(files)) < len(files):
        raise FslkitError(f"{archive} has two files of one name. {BY_HAND}")
    return members
