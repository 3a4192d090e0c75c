"""What was computed from a picture, kept in the cache under its content. It loads no heavy library."""

from pathlib import Path

import PIL

from fslkit import __version__
from fslkit.data.reading.images import Source
from fslkit.errors import FslkitError
from fslkit.storage import cache_dir
from fslkit.storage.cache import Cache
from fslkit.storage.digests import checksum, digest, pixels_checksum


def content_key(source: Source) -> str:
    """The same for a file under any name. A picture in memory is known by its pixels."""
    try:
        return (checksum(source) if isinstance(source, Path) else pixels_checksum(source))[:32]
    except OSError as error:
        raise FslkitError(f"Cannot read the picture {source}: {error.strerror}.") from error


def picture_cache(*settings: object) -> Cache:
    """Its keys are `content_key`s. `settings` are all else that decides what is stored."""
    return Cache(cache_dir() / "pictures" / digest(__version__, PIL.__version__, settings))
