"""The one cache, of features, thumbnails, lists of checksums, and the finished windows of a map."""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fslkit.errors import FslkitError
from fslkit.storage import atomic

CRC = 4  # bytes at the end of each file


class Cache:
    """A file for each key. It ends in the CRC of the rest, and counts as missing if that is wrong."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, key: str) -> bytes | None:
        with suppress(OSError):
            stored = (self.folder / key).read_bytes()
            if stored[-CRC:] == zlib.crc32(stored[:-CRC]).to_bytes(CRC):
                return stored[:-CRC]
        return None

    def put(self, key: str, value: bytes) -> None:
        """A cache that is full or read-only costs time, and stops nothing."""
        with suppress(OSError, FslkitError):
            self.write(key, [value])

    def has(self, key: str) -> bool:
        """As `get`, for a value too large to read at once. Map its file, which starts with the value."""
        with suppress(OSError), (self.folder / key).open("rb") as stream:
            crc, size = 0, (self.folder / key).stat().st_size - CRC
            for start in range(0, size, 2**20):
                crc = zlib.crc32(stream.read(min(2**20, size - start)), crc)
            return stream.read() == crc.to_bytes(CRC)
        return False

    def write(self, key: str, blocks: Iterable[bytes]) -> None:
        with atomic(self.folder / key) as temporary, temporary.open("wb") as stream:
            crc = 0
            for block in blocks:
                crc = zlib.crc32(block, crc)
                stream.write(block)
            stream.write(crc.to_bytes(CRC))
