"""Show a picture to a model the right way up, and mark what it points to."""

from __future__ import annotations

import io
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageFont, ImageOps

from ferrule.builtins.media import boxes, drawing
from ferrule.builtins.media.options import MediaOptions
from ferrule.errors import ToolError
from ferrule.messages import File
from ferrule.support.threads import in_thread
from ferrule.tools import Context

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
_MAX_PIXELS = 80_000_000
_LONGEST_SIDE = 1568


class _Picture(NamedTuple):
    image: Image.Image
    """Upright, and no larger than models take."""
    full_size: tuple[int, int]
    is_photo: bool


async def answer(context: Context, options: MediaOptions, file: File, query: str) -> str | list[str | File]:
    if options.font:
        _check_font(options.font)
    picture = await in_thread(lambda: _open(file))
    size, stem = picture.image.size, Path(file.name).stem or "picture"
    sent = await in_thread(lambda: _encoded(picture.image, stem, picture.is_photo))
    instructions = boxes.instructions(options.boxes, size)
    try:
        reply = await context.ask(query, instructions=instructions, files=[sent], model=options.vision_model or None)
    except ToolError as error:
        raise ToolError(f"{error}\nThe user can name a model that sees pictures in tools.media.vision_model.") from None
    if not reply:
        raise ToolError("The model gave an empty answer. Tell the user to check tools.media.vision_model.")
    reading = boxes.read(reply, options.boxes, size)
    lines = [reading.answer] if reading.answer else []
    if reading.unusable:
        lines.append(f"Boxes left out as malformed or off the picture: {reading.unusable}. Check tools.media.boxes.")
    if not (shown := reading.boxes[: boxes.MAX_BOXES]):
        return "\n".join([*lines, "No box was drawn."])
    marked, complete = await in_thread(lambda: drawing.draw(picture.image, shown, options.font))
    width, height = picture.full_size
    lines.append(f"Boxes as [left, top, right, bottom], in pixels of the upright {width}x{height} picture:")
    lines += [f"{n}. {box.label} {list(drawing.pixels(box, picture.full_size))}" for n, box in enumerate(shown, 1)]
    if len(shown) < len(reading.boxes):
        lines.append(f"These are the first {len(shown)} of {len(reading.boxes)}.")
    if not complete:
        lines.append("Some boxes show only a number, since no font has their letters. Set tools.media.font.")
    return ["\n".join(lines), await in_thread(lambda: _encoded(marked, f"{stem}-boxes", picture.is_photo))]


def _check_font(path: Path) -> None:
    try:
        ImageFont.truetype(str(path))
    except OSError:
        raise ToolError(f"{path} is not a font. Tell the user to check tools.media.font.") from None


def _open(file: File) -> _Picture:
    too_large = ToolError(f"{file.name} has over {_MAX_PIXELS // 10**6} million pixels. Give a smaller picture.")
    try:
        with Image.open(io.BytesIO(file.data), formats=_FORMATS) as opened:
            if opened.width * opened.height > _MAX_PIXELS:
                raise too_large
            upright = ImageOps.exif_transpose(opened) or opened
            image = _as_rgb(upright)
            image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
            return _Picture(image, upright.size, opened.format in ("JPEG", "MPO"))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large from None
    except (OSError, ValueError, SyntaxError):
        raise ToolError(f"{file.name} is damaged or not a picture. Give one of: {', '.join(_FORMATS)}.") from None


def _as_rgb(image: Image.Image) -> Image.Image:
    """A new image, which carries no metadata such as a photo's location."""
    if image.mode.startswith("I") or image.mode == "F":  # converting would clip all above 255 to white
        image = image.convert("F")
        brightest = max(float(image.getextrema()[1]), 1e-9)  # type: ignore[arg-type]
        image = image.point(lambda value: value * (255 / brightest)).convert("L")
    flat = Image.new("RGB", image.size, "white")
    layer = image.convert("RGBA") if image.has_transparency_data else None
    flat.paste(layer or image, mask=layer)
    return flat


def _encoded(image: Image.Image, stem: str, is_photo: bool) -> File:
    kind, buffer = "jpeg" if is_photo else "png", io.BytesIO()
    image.save(buffer, kind, quality=90)
    return File(buffer.getvalue(), f"image/{kind}", f"{stem}.{kind}")
