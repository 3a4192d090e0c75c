"""Small copies of pictures, for the review page."""

import base64
import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

from fslkit.apply.labelling.picture_cache import content_key, picture_cache
from fslkit.apply.labelling.table import path_cell
from fslkit.data.reading.images import Reader, Source
from fslkit.errors import FslkitError

SIZE = 192
QUALITY = 50


def thumbnail(source: Source | None, key: str, reader: Reader) -> str:
    """A WebP in base 64, from the cache or else from `source`. Empty if neither has it."""
    cache = picture_cache("thumbnails", SIZE, QUALITY, astuple(reader))
    stored = cache.get(key)
    if stored is None and source is not None:
        with suppress(FslkitError):  # the file is gone since it was encoded
            picture, stream = reader(source), io.BytesIO()
            picture.thumbnail((SIZE, SIZE))
            picture.save(stream, "WEBP", quality=QUALITY, method=2, exif=b"", xmp=b"")
            stored = stream.getvalue()
            if not isinstance(source, Path) or content_key(source) == key:
                cache.put(key, stored)
            else:  # or it is another picture now
                stored = None
    return base64.b64encode(stored or b"").decode()


def remember_examples(sources: Sequence[Source | None], keys: Sequence[str], reader: Reader) -> None:
    """A saved classifier may be passed on, so it holds no thumbnail or name. This computer's cache does."""
    for source, key in zip(sources, keys):
        if source is not None:
            thumbnail(source, key, reader)
        if isinstance(source, Path):
            picture_cache("names").put(key, path_cell(Path(source.name)).removeprefix("./").encode())


def remembered_name(key: str) -> str:
    return (picture_cache("names").get(key) or b"").decode()
