"""The one picture reader: a file -> the 8-bit RGB picture that a person would see."""

import struct
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageMode, ImageOps, PngImagePlugin

from fslkit.data.reading.arrays import as_picture as as_picture
from fslkit.data.reading.colours import to_rgb
from fslkit.data.reading.rasters import MAX_PIXELS, Raster, check_size, is_alpha, too_large
from fslkit.errors import FslkitError

Source = Path | Image.Image
READABLE = set(
    ".jpg .jpeg .jpe .jfif .png .tif .tiff .webp .bmp .gif .ppm .pgm "  # noqa: SIM905
    ".heic .heif .hif .avif .jp2 .j2k .jpf .jpx".split()
)
UNREADABLE = set(  # pictures all the same, so they are named and not passed over
    ".jxl .svg .psd .xcf .tga .pcx .exr .hdr .dcm .fits "  # noqa: SIM905
    ".raw .dng .cr2 .cr3 .nef .arw .orf .raf .rw2".split()
)
PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "PPM", "AVIF")
TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
JPEG_2000 = (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51")
HEIF = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")  # from the ninth byte on
SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", *TIFF, *JPEG_2000)
BROKEN = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error)
ENOUGH = 2 * 518  # a large JPEG keeps a shorter side of twice what the largest backbone takes

# Pillow's own limits, which hold for the whole process, refuse a phone's photo and a printer's profile.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, 32 * 2**20)


def is_picture(path: Path) -> bool:
    """By its suffix, or else by its first bytes, as for a download that was saved without one."""
    if path.suffix.lower() in READABLE | UNREADABLE:
        return True
    if not path.is_file() or path.suffix.lower() in (".ovr", ".msk"):  # GDAL keeps TIFFs of its own in these
        return False
    start = _start(path)
    bitmap = b"BM" + (path.stat().st_size % 2**32).to_bytes(4, "little")
    return start.startswith((*SIGNATURES, bitmap)) or start[8:12] in (b"WEBP", b"avif", *HEIF)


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
        with _reading(source):
            decoded = self._decode(source)
            picture = decoded.picture(self.limits) if isinstance(decoded, Raster) else decoded
            return to_rgb(picture, _name(source), use_profile=not self.exact)

    def with_mask(self, path: Path) -> tuple[Image.Image, np.ndarray]:
        """The picture at its full size and on no background, and which pixels [H, W] hold data."""
        with _reading(path):
            decoded = replace(self, exact=True)._decode(path)
            if isinstance(decoded, Raster):
                has_data = decoded.scene if decoded.deep else decoded.valid
                decoded = replace(decoded, alpha=has_data * np.uint8(255)).picture(self.limits)
            mask = np.asarray(decoded.convert("RGBA").getchannel("A")) > 0
            if decoded.has_transparency_data:
                decoded = decoded.convert("RGBA").convert("RGB")
            return to_rgb(decoded, path, use_profile=not self.exact), mask

    def fitted(self, sources: Iterable[Source]) -> "Reader":
        """A reader with one range for the whole job, from the deep pictures among `sources`, if any."""
        if self.limits:
            return self
        samples = []
        for source in sources:
            with _reading(source):
                decoded = self._decode(source) if _may_be_deep(source) else None
            if isinstance(decoded, Raster) and decoded.deep:
                samples.append(decoded.sample())
        return self.fitted_to(samples)

    def fitted_to(self, samples: list[np.ndarray]) -> "Reader":
        """The same from a `Raster.sample` of each deep picture."""
        if self.limits or not sum(map(len, samples)):
            return self
        low, high = (float(f"{x:.6g}") for x in np.quantile(np.concatenate(samples), [0.001, 0.999]))
        if low == high:
            raise FslkitError(f"The 16-bit or float pictures are {low:g} all over. Give --range LOW,HIGH.")
        print(f"16-bit and float pictures are scaled from {low:g} (black) to {high:g}. --range changes that.")
        return replace(self, limits=(low, high))

    def _decode(self, source: Source) -> Image.Image | Raster:
        """Values that are yet to be scaled, or an upright 8-bit picture that is the reader's to change."""
        if isinstance(source, Image.Image):
            if not _is_unread_file(source):
                return _from_pillow(source, _name(source))
            source = Path(_name(source))
        check_format(source)
        start = _start(source)
        if driver := gdal_driver(start):
            from fslkit.data.reading.raster_files import read_raster

            return read_raster(source, driver, () if driver == "PNG" else self.bands)
        formats: tuple[str, ...] = PILLOW_FORMATS
        if start[8:12] in HEIF:
            _add_heif(source)
            formats += ("HEIF",)
        with warnings.catch_warnings(action="ignore"), Image.open(source, formats=formats) as picture:
            check_size(source, *picture.size)
            if not self.exact and picture.format in ("JPEG", "MPO"):  # many phones' JPEGs are MPO
                picture.draft(None, (ENOUGH, ENOUGH))
            return _from_pillow(picture, str(source))


def _add_heif(path: Path) -> None:
    """Teach Pillow the format. pi-heif ends with Python 3.14, and pillow-heif is GPL, so it is an extra."""
    for package in ("pi_heif", "pillow_heif"):
        if find_spec(package):
            return import_module(package).register_heif_opener()
    raise FslkitError(f"{path} is a HEIC picture. To read those, run: python -m pip install pillow-heif")


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    """Turns whatever the decoders raise into one message."""
    try:
        yield
    except Image.DecompressionBombError as error:
        raise too_large(_name(source)) from error
    except BROKEN as error:
        unknown = isinstance(error, Image.UnidentifiedImageError)
        cause = "not a picture that fslkit reads" if unknown else str(error).strip().rstrip(".")
        raise FslkitError(
            f"Cannot read the picture {_name(source)}: {cause}. Replace or remove it."
        ) from error


def _name(source: Source) -> str:
    return str(source if isinstance(source, Path) else getattr(source, "filename", "") or "a PIL image")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(25)


def gdal_driver(start: bytes) -> str | None:
    """GDAL's name for a format that rasterio reads, from a file's first bytes. Pillow reads the others."""
    if start.startswith(TIFF):
        return "GTiff"
    if start.startswith(JPEG_2000):
        return "JP2OpenJPEG"
    if start.startswith(b"\x89PNG") and start[24:] == b"\x10":  # Pillow would keep 8 of the 16 bits
        return "PNG"
    return None


def _is_unread_file(picture: Image.Image) -> bool:
    """Is it fresh from `Image.open`, and one that rasterio reads? Once Pillow has read it, bits are lost."""
    if picture.format not in ("TIFF", "PNG", "JPEG2000") or not getattr(picture, "filename", ""):
        return False
    unread = getattr(picture, "tile", None) and picture.tell() == 0
    return bool(unread and gdal_driver(_start(Path(_name(picture)))))


def _may_be_deep(source: Source) -> bool:
    if isinstance(source, Image.Image):
        return _is_deep(source) or _is_unread_file(source)
    start = _start(source)
    return bool(gdal_driver(start)) or start.startswith(b"P")  # PGM


def _is_deep(picture: Image.Image) -> bool:
    return ImageMode.getmode(picture.mode).typestr[-1] != "1"


def _from_pillow(picture: Image.Image, name: str) -> Image.Image | Raster:
    check_size(name, *picture.size)
    upright = ImageOps.exif_transpose(picture)  # always a copy
    if _is_deep(picture):  # Pillow would turn these white or black
        raster = Raster(name, np.asarray(upright)[None])
        if "transparency" in picture.info:
            raster.alpha = np.where(
                raster.values[0] == picture.info["transparency"], np.uint8(0), np.uint8(255)
            )
        return raster
    if (picture.format, picture.mode) == ("TIFF", "RGBA") and not is_alpha(np.asarray(upright)[..., 3]):
        return upright.convert("RGB")
    return upright
