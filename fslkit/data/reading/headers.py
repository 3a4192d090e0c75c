"""The few facts in a file's header that GDAL does not pass on."""

import struct
from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags, Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

Tag = ExifTags.Base
SMALL = 50_000_000  # pixels


class Header(NamedTuple):
    orientation: int = 1  # as in EXIF
    rgba: bool = False  # does it call its samples red, green, blue and alpha?
    premultiplied: bool = False  # are its colours stored times their alpha?
    palette: bool = False  # are its values indices of colours?
    ycc: bool = False  # are its bands YCbCr, which GDAL will take for RGB?

    @property
    def turned(self) -> bool:
        """Do viewers show it turned or mirrored, as they do many a phone's photo?"""
        return self.orientation in range(2, 9)


def read_header(path: Path, driver: str) -> Header:
    """`driver` is GDAL's name for the format."""
    if driver == "GTiff":
        return _tiff_header(path)
    if driver in ("PNG", "JPEG"):
        with (PngImageFile if driver == "PNG" else JpegImageFile)(path) as picture:  # of any size
            # A PNG's own method decodes the pixels, to find tags that come after them.
            is_small = picture.width * picture.height <= SMALL
            exif = picture.getexif() if is_small else Image.Image.getexif(picture)
            return Header(exif.get(Tag.Orientation, 1))
    return Header(ycc=_is_plain_ycc(path))


def _tiff_header(path: Path) -> Header:
    """A TIFF starts with the place of its tags. Each has a number, a type, a length and a value."""
    with path.open("rb") as stream:
        order = "<" if stream.read(2) == b"II" else ">"

        def take(layout: str) -> tuple:
            return struct.unpack(order + layout, stream.read(struct.calcsize(order + layout)))

        is_big_tiff = take("H") == (43,)
        place, count, tag = ("4xQ", "Q", "HH8x8s") if is_big_tiff else ("I", "H", "HH4x4s")
        stream.seek(take(place)[0])
        entries = [take(tag) for _ in range(take(count)[0])]
        if take(place[-1])[0] >= path.stat().st_size:  # GDAL would take the first page for the whole
            raise OSError("it is cut short before its second page")
    integers = {3: "H", 4: "I"}  # TIFF's two types of whole number
    tags = {
        number: struct.unpack_from(order + integers[kind], value)[0]
        for number, kind, value in entries
        if kind in integers
    }
    alpha = tags.get(Tag.ExtraSamples)  # 1 is premultiplied, and 2 is not
    colours = tags.get(Tag.PhotometricInterpretation)  # 2 is RGB, and 3 is a palette
    return Header(
        tags.get(Tag.Orientation, 1),
        rgba=colours == 2 and tags.get(Tag.SamplesPerPixel) == 4 and alpha in (1, 2),
        premultiplied=alpha == 1,
        palette=colours == 3,
    )


def _is_plain_ycc(path: Path) -> bool:
    """Is this JPEG 2000 in YCbCr at full resolution? GDAL turns only the subsampled kind into RGB."""
    with path.open("rb") as stream:
        boxes, _, sizes = stream.read(2**20).partition(b"\xff\x4f\xff\x51")
    is_ycc = b"colr\x01\0\0\0\0\0\x12" in boxes
    return is_ycc and sizes[42:44] == b"\x01\x01"  # the second band's steps across and down
