"""An 8-bit picture of any mode -> sRGB on white."""

import io
from functools import lru_cache

from PIL import Image, ImageCms

from fslkit.errors import FslkitError

NEARLY_WHITE = 245


def to_rgb(picture: Image.Image, name: object, use_profile: bool) -> Image.Image:
    """Plain RGB, on white where the picture is transparent. It may be `picture` itself, changed."""
    profile, alpha = picture.info.pop("icc_profile", None), None
    if picture.has_transparency_data:
        picture = picture.convert("LA" if picture.mode in ("L", "LA", "La") else "RGBA")
        alpha, picture = picture.getchannel("A"), picture.convert(picture.mode[:-1])
    if picture.mode not in ("L", "RGB", "CMYK"):
        picture = picture.convert("RGB")
    if use_profile and profile and (transform := _to_srgb(profile, picture.mode)):
        picture = transform.apply(picture)
    if picture.mode != "RGB":
        picture = picture.convert("RGB")
    picture.info.pop("icc_profile", None)  # a conversion adds sRGB's, which a second reading would apply
    return picture if alpha is None else _on_white(picture, alpha, name)


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is damaged or is for another mode. Viewers pass over those too."""
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None


def _on_white(picture: Image.Image, alpha: Image.Image, name: object) -> Image.Image:
    picture.putalpha(alpha)
    result = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
    has_clear_parts = any(alpha.histogram()[:128])
    if has_clear_parts and not any(any(band.histogram()[:NEARLY_WHITE]) for band in result.split()):
        raise FslkitError(
            f"Nothing is left of {name} on a white background: it is white wherever it is not transparent. "
            "Save it on a background that shows it."
        )
    return result
