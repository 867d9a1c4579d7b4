"""Draw numbered, labelled boxes on a picture."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from ferrule.builtins.media.boxes import Box

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont
Area = tuple[int, int, int, int]

COLOURS = ("#d50000", "#0050d0", "#007a33", "#8e24aa", "#b85c00", "#00727f")
# Pillow finds these by name in the system's font folders. All but the last have Chinese.
_FONTS = (
    *("NotoSansCJK-Regular.ttc", "wqy-microhei.ttc", "wqy-zenhei.ttc"),
    *("Hiragino Sans GB.ttc", "Arial Unicode.ttf", "msyh.ttc", "simsun.ttc", "DejaVuSans.ttf"),
)
_IN_NO_FONT = "\U0010ffff"
_LEAST_SIDE = 400


def draw(picture: Image.Image, boxes: Sequence[Box], font_file: Path | None) -> tuple[Image.Image, bool]:
    """A marked copy, and whether every label could be written. One that could not is shown as its number."""
    zoom = max(_LEAST_SIDE // max(picture.size), 1)
    marked = picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST)
    pen, size = ImageDraw.Draw(marked), max(max(marked.size) // 40, 14)
    fonts, pad = list(_fonts(font_file, size)), size // 5
    areas = [pixels(box, (marked.width - 1, marked.height - 1)) for box in boxes]
    for area, colour in zip(areas, cycle(COLOURS)):
        pen.rectangle(area, outline=colour, width=max(size // 7, 2))
    tags: list[Area] = []
    complete = True
    for number, (box, area, colour) in enumerate(zip(boxes, areas, cycle(COLOURS)), 1):
        font = next((font for font in fonts if _can_write(font, box.label)), None)
        complete &= font is not None
        text, font = (f"{number} {box.label}".strip(), font) if font else (str(number), fonts[0])
        while len(text) > len(str(number)) and font.getlength(text) + 2 * pad > marked.width:
            text = text[:-1]
        _, above, width, below = map(int, font.getbbox(text))
        height = max(size, below - above) + 2 * pad
        tags.append(tag := _place(area, width + 2 * pad, height, marked.size, tags))
        pen.rectangle(tag, fill=colour)
        pen.text((tag[0] + pad, tag[1] + (height - above - below) // 2), text, "white", font)
    return marked, complete


def pixels(box: Box, size: tuple[int, int]) -> Area:
    width, height = size
    return round(box.left * width), round(box.top * height), round(box.right * width), round(box.bottom * height)


def _place(box: Area, width: int, height: int, size: tuple[int, int], taken: Sequence[Area]) -> Area:
    """Above the box, or else at the first free place further down. Always within the picture."""
    left = max(min(box[0], size[0] - width), 0)
    tops = [top for top in range(box[1] - height, size[1] - height + 1, height) if top >= 0] or [0]
    places = [(left, top, left + width, top + height) for top in tops]
    return next((place for place in places if not any(_overlap(place, other) for other in taken)), places[0])


def _overlap(one: Area, other: Area) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]


def _fonts(own: Path | None, size: int) -> Iterator[Font]:
    for name in filter(None, (own, *_FONTS)):
        with suppress(OSError):
            yield ImageFont.truetype(str(name), size)
    yield ImageFont.load_default(size)


def _can_write(font: Font, text: str) -> bool:
    """A font draws the same placeholder for every character that it lacks."""
    placeholder = bytes(font.getmask(_IN_NO_FONT))
    return all(bytes(font.getmask(char)) != placeholder for char in set(text) - {" "})
