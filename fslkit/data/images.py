"""The one picture reader: a file -> the 8-bit RGB picture that a person would see."""

import struct
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageMode, ImageOps, TiffImagePlugin

from fslkit.data.arrays import as_picture as as_picture
from fslkit.data.rasters import Raster, check_size, is_alpha, read_raster
from fslkit.errors import FslkitError

Source = Path | Image.Image
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "PPM")
READABLE = set(".jpg .jpeg .jpe .jfif .png .tif .tiff .webp .bmp .gif .ppm .pgm".split())  # noqa: SIM905
UNREADABLE = set(  # pictures all the same, so they are named and not passed over
    ".heic .heif .hif .avif .jxl .jp2 .j2k .svg .psd .xcf .tga .pcx .exr .hdr .dcm .fits "  # noqa: SIM905
    ".raw .dng .cr2 .cr3 .nef .arw .orf .raf .rw2".split()
)
TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
BROKEN = (OSError, SyntaxError, ValueError, EOFError, struct.error, Image.DecompressionBombError)
SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", *TIFF)


def is_picture(path: Path) -> bool:
    """By its suffix, or else by its first bytes, as for a download that was saved without one."""
    if path.suffix.lower() in READABLE | UNREADABLE:
        return True
    if not path.is_file() or path.suffix.lower() in (".ovr", ".msk"):  # GDAL keeps TIFFs of its own in these
        return False
    with path.open("rb") as file:
        start = file.read(12)
    bitmap = b"BM" + (path.stat().st_size % 2**32).to_bytes(4, "little")
    return start.startswith((*SIGNATURES, bitmap)) or start[8:] in (b"WEBP", b"heic", b"avif")


def check_format(path: Path) -> None:
    if path.suffix.lower() in UNREADABLE:
        raise FslkitError(f"{path} is in a format that fslkit does not read. Convert it to JPEG or PNG.")


@dataclass(frozen=True)
class Reader:
    """`reader(path)` is the picture: RGB, upright, and on white where it is transparent."""

    bands: tuple[int, ...] = ()  # the red, green and blue of a multi-band TIFF, counted from 1
    limits: tuple[float, ...] = ()  # the black and the white of 16-bit and float pictures
    exact: bool = False  # take the pixels as stored: at full size, and with no colour profile

    def __post_init__(self) -> None:
        object.__setattr__(self, "bands", tuple(map(int, self.bands)))  # one spelling, for == and for JSON
        object.__setattr__(self, "limits", tuple(map(float, self.limits)))
        if len(self.bands) not in (0, 1, 3) or min(self.bands, default=1) < 1:
            raise FslkitError("--bands takes three band numbers from 1, such as 4,3,2, or one for grey.")
        if self.limits and not (len(self.limits) == 2 and -np.inf < self.limits[0] < self.limits[1] < np.inf):
            raise FslkitError("--range takes a low and a higher value, such as 0,3000.")

    def __call__(self, source: Source) -> Image.Image:
        decoded = self._decode(source)
        picture = decoded.picture(self.limits) if isinstance(decoded, Raster) else decoded
        if picture.has_transparency_data:
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
        return picture if picture.mode == "RGB" else picture.convert("RGB")

    def fitted(self, sources: Iterable[Source]) -> "Reader":
        """A reader with one range for the whole job, from the deep pictures among `sources`, if any."""
        if self.limits:
            return self
        decoded = (self._decode(source) for source in sources if _may_be_deep(source))
        samples = [one.sample() for one in decoded if isinstance(one, Raster) and one.deep]
        if not sum(map(len, samples)):
            return self
        low, high = (float(f"{x:.6g}") for x in np.quantile(np.concatenate(samples), [0.001, 0.999]))
        if low == high:
            raise FslkitError(f"The 16-bit or float pictures are {low:g} all over. Give --range LOW,HIGH.")
        print(f"16-bit and float pictures are scaled from {low:g} (black) to {high:g}. --range changes that.")
        return replace(self, limits=(low, high))

    def _decode(self, source: Source) -> Image.Image | Raster:
        try:
            if isinstance(source, Image.Image):
                file = getattr(source, "filename", "")
                unread = getattr(source, "tile", None)  # once Pillow has read a deep file, its bits are lost
                if not (file and unread and _may_be_deep(source)):
                    return _from_pillow(source, file or "A PIL image")
                source = Path(file)
            check_format(source)
            with source.open("rb") as stream:
                start = stream.read(25)
            if start.startswith(b"\x89PNG") and start[24:] == b"\x10":
                return read_raster(source, "PNG", ())
            if start.startswith(TIFF) and (self.bands or not _is_plain_tiff(source)):
                return read_raster(source, "GTiff", self.bands)
            with warnings.catch_warnings(action="ignore"), Image.open(source, formats=FORMATS) as picture:
                return _from_pillow(picture, source)
        except BROKEN as error:
            cause = (
                "not a picture that fslkit reads"
                if isinstance(error, Image.UnidentifiedImageError)
                else error
            )
            raise FslkitError(f"Cannot read the picture {source}: {cause}. Replace or remove it.") from error


def _from_pillow(picture: Image.Image, name: object) -> Image.Image | Raster:
    check_size(name, *picture.size)
    upright = ImageOps.exif_transpose(picture)
    if ImageMode.getmode(picture.mode).typestr[-1] != "1":  # Pillow would turn these white or black
        return Raster(str(name), np.asarray(upright)[None])
    if (picture.format, picture.mode) == ("TIFF", "RGBA") and not is_alpha(np.asarray(upright)[..., 3]):
        return upright.convert("RGB")
    return upright


def _may_be_deep(source: Source) -> bool:
    if isinstance(source, Image.Image):
        return source.format in ("TIFF", "PNG") or source.mode[0] in "IF"
    return source.suffix.lower() not in (".jpg", ".jpeg", ".webp", ".bmp")


def _is_plain_tiff(path: Path) -> bool:
    """Does Pillow see all that is in it? Its mode alone does not tell: 16-bit colour opens as plain RGB."""
    try:
        with warnings.catch_warnings(action="ignore"), TiffImagePlugin.TiffImageFile(path) as picture:
            bits = max(picture.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,)))
            return bits <= 8 and picture.tag_v2.get(TiffImagePlugin.SAMPLESPERPIXEL, 1) == len(
                picture.getbands()
            )
    except (SyntaxError, ValueError):
        return False
