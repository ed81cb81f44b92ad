"""Picture files decoded to what a person sees when they open them."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .errors import EncoderError

if TYPE_CHECKING:
    from PIL import Image

MAX_PIXELS = 150_000_000
# Pillow knows more, but it opens some of them (EPS) by running another program on the file.
FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "PPM", "ICO", "JPEG2000", "AVIF")


def read_picture(path: Path, side: int | None = None, most: int | None = None) -> Image.Image:
    """The upright RGB picture on white; with `side`, all of it scaled to fit a white square of that size.

    Raises an EncoderError that names the file if it is damaged, no picture, or larger than MAX_PIXELS
    or `most`.
    """
    from PIL import Image, ImageOps

    try:
        with Image.open(path, formats=FORMATS) as file:
            if file.width * file.height > (most := most or MAX_PIXELS):
                raise ValueError(f"{file.width} × {file.height} pixels is above the limit of {most:,}")
            if side:
                file.draft(None, (side, side))  # a large JPEG decodes far faster at a fraction of its size
            ImageOps.exif_transpose(file, in_place=True)
            picture = _on_white(_eight_bits(file))
    except Exception as error:  # Pillow's decoders raise many kinds of exception on damaged files
        raise EncoderError(f"{path} cannot be read as a picture: {error}") from error
    return _fit_square(picture, side) if side else picture


def _eight_bits(picture: Image.Image) -> Image.Image:
    """Scale 16-bit grey, which Pillow's own conversion would clip to white."""
    from PIL import Image

    if not picture.mode.startswith("I"):
        return picture
    levels = np.asarray(picture)
    grey = (levels.clip(0, 65535) >> 8).astype(np.uint8)
    if "transparency" in picture.info:
        grey[levels == picture.info["transparency"]] = 255
    return Image.fromarray(grey)


def _on_white(picture: Image.Image) -> Image.Image:
    from PIL import Image

    if not picture.has_transparency_data:
        return picture.convert("RGB")
    picture = picture.convert("RGBA")
    page = Image.new("RGB", picture.size, "white")
    page.paste(picture, mask=picture)
    return page


def _fit_square(picture: Image.Image, side: int) -> Image.Image:
    from PIL import Image

    width, height = (max(1, round(length * side / max(picture.size))) for length in picture.size)
    square = Image.new("RGB", (side, side), "white")
    scaled = picture.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
    square.paste(scaled, ((side - width) // 2, (side - height) // 2))
    return square
