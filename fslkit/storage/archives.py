"""Unpack a zip or tar file: a benchmark, a user's examples, or students' work."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

from fslkit.errors import FslkitError
from fslkit.storage import atomic, cache_dir
from fslkit.storage.digests import checksum

MOST_MEMBERS = 20_000  # room for the most examples, with their folders and the files that macOS adds
MOST_GROWTH = 200  # times the zip's own size. Pictures hardly shrink, unless they are blank.
BY_HAND = "Unpack it with another program, and give that folder."


def unpacked(archive: Path) -> Path:
    """A folder in the cache with a small zip's files. It has the zip's name, so that messages do too."""
    folder = cache_dir() / "unpacked" / checksum(archive)[:32] / archive.name
    if not folder.is_dir():
        with atomic(folder) as temporary:
            unpack(archive, temporary, MOST_MEMBERS)
    return folder


def unpack(archive: Path, folder: Path, most_members: int | None = None) -> Path:
    """Nothing lands outside `folder`: zipfile drops `..`, and tarfile's data filter refuses it."""
    folder.mkdir(parents=True)
    try:
        if archive.suffix.lower() == ".zip" or zipfile.is_zipfile(archive):
            _unzip(archive, folder, most_members)
        else:
            with tarfile.open(archive) as tarred:
                tarred.extractall(folder, filter="data")
    except UnicodeDecodeError as error:
        raise FslkitError(f"The names in {archive} are not in UTF-8. {BY_HAND}") from error
    except NotImplementedError as error:  # such as Deflate64, which Windows uses for large archives
        raise FslkitError(f"{archive} uses a compression that Python cannot read. {BY_HAND}") from error
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise FslkitError(f"Cannot unpack {archive} ({cause}). Give a whole zip or tar file.") from error
    return folder


def _unzip(archive: Path, folder: Path, most_members: int | None) -> None:
    with zipfile.ZipFile(archive, metadata_encoding="utf-8") as zipped:
        members = zipped.infolist()
        size, files = sum(one.file_size for one in members), [m.filename for m in members if not m.is_dir()]
        if most_members and len(members) > most_members:
            raise FslkitError(f"{archive} has {len(members):,} files, which is too many. {BY_HAND}")
        if size > min(shutil.disk_usage(folder).free, max(2**30, MOST_GROWTH * archive.stat().st_size)):
            raise FslkitError(
                f"{archive} would unpack to {size / 2**30:,.1f} GB, which is too much. {BY_HAND}"
            )
        if any(member.flag_bits & 1 for member in members):
            raise FslkitError(f"{archive} is encrypted with a password. {BY_HAND}")
        if len(set(files)) < len(files):
            raise FslkitError(f"{archive} has two files of one name. {BY_HAND}")
        for member in members:
            member.filename = member.filename.replace("\\", "/")  # as older PowerShells write them
            zipped.extract(member, folder)
