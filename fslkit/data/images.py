"""The one picture reader."""

from pathlib import Path

from PIL import Image, ImageMode, ImageOps, TiffImagePlugin

from fslkit.errors import FslkitError

READABLE = {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif", ".ppm", ".pgm"}
UNREADABLE = {".heic", ".heif", ".avif", ".jxl", ".jp2", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".psd"}
MAX_PIXELS = 80_000_000


def read_image(path: Path) -> Image.Image:
    """The picture as a viewer shows it: RGB, upright, and on white where it is transparent."""
    try:
        with Image.open(path) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise FslkitError(f"{path} has over {MAX_PIXELS:,} pixels. Shrink it or cut it into tiles.")
            if _bits(picture) > 8:  # Pillow would turn these white or black without a word
                raise FslkitError(f"{path} has {_bits(picture)} bits a channel. Save it as an 8-bit picture.")
            upright = ImageOps.exif_transpose(picture)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise FslkitError(f"Cannot read the picture {path}: {error}. Replace or remove it.") from error
    if upright.has_transparency_data:
        upright = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
    return upright.convert("RGB")


def _bits(picture: Image.Image) -> int:
    """Bits a channel in the file. The mode alone does not tell: 16-bit colour opens as plain RGB."""
    if isinstance(picture, TiffImagePlugin.TiffImageFile):
        return max(picture.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,)))
    if picture.format == "PNG" and ";16" in str(getattr(picture, "tile", "")):
        return 16
    return 8 * int(ImageMode.getmode(picture.mode).typestr[-1])
