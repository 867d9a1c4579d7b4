"""Have pictures made, and save them under names that are not taken."""

from __future__ import annotations

import asyncio
import base64
import json
import math
import re
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from yarl import URL

from ferrule.builtins.images import image_type
from ferrule.builtins.media.options import MediaOptions
from ferrule.builtins.service import Service
from ferrule.builtins.web.download import Downloader, parse_url
from ferrule.builtins.web.options import WebOptions
from ferrule.errors import ToolError
from ferrule.support.threads import in_thread

_GPT_SHAPES = {"1024x1024": 1, "1536x1024": 3 / 2, "1024x1536": 2 / 3}
_MAX_BYTES = 50_000_000
_IMAGE_MESSAGE = 2  # Chatchat's MsgType.IMAGE


async def generate(
    server: Service, options: MediaOptions, prompt: str, n: int, size: str, folder: Path, shown: str
) -> str:
    """The paths, in the JSON of Chatchat's tool. `shown` is the folder as the model knows it."""
    sent = _offered_size(options.image_model, size)
    request = {"model": options.image_model, "prompt": prompt, "n": n, "size": sent}
    body = (await server.post("images/generations", json=request)).json()
    items = body.get("data") if isinstance(body, dict) else None
    if not isinstance(items, list) or not items:
        raise server.error("setup", "the reply holds no picture")
    stem = "-".join(re.findall(r"[^\W_]+", prompt.lower()))[:40].rstrip("-") or "image"
    saved, notes = [], []
    fetched = await asyncio.gather(*(_picture(item, server, options) for item in items[:n]))
    for number, outcome in enumerate(fetched, 1):
        try:
            if isinstance(outcome, ToolError):
                raise outcome
            saved.append(f"{shown}/{await in_thread(partial(_save, folder, stem, outcome))}")
        except (ToolError, OSError) as error:
            notes.append(f"Picture {number} was made but not saved: {error}")
    if not saved:
        raise ToolError("\n".join([*notes, "Another call may be billed again, so ask the user first."]))
    if len(items) < n:
        notes.append(f"The server made only {len(items)} of {n}.")
    if sent != size:
        notes.append(f"{options.image_model} does not make {size}, so the size is {sent}.")
    result = {"message_type": _IMAGE_MESSAGE, "images": saved} | ({"notes": notes} if notes else {})
    return json.dumps(result, ensure_ascii=False, indent=2)


def _offered_size(model: str, size: str) -> str:
    """OpenAI's first models refuse all but three sizes, and none makes Chatchat's 256 and 512."""
    if size == "auto" or not model.rpartition("/")[2].startswith("gpt-image"):
        return size
    width, height = map(int, size.split("x"))
    if "gpt-image-1" not in model and _is_custom_size(width, height):
        return size
    return min(_GPT_SHAPES, key=lambda offered: abs(math.log(width / height / _GPT_SHAPES[offered])))


def _is_custom_size(width: int, height: int) -> bool:
    short, long = sorted((width, height))
    return not (short % 16 or long % 16) and long <= min(3840, 3 * short) and 655_360 <= short * long <= 8_294_400


async def _picture(item: Any, server: Service, options: MediaOptions) -> bytes | ToolError:
    """One that fails must not lose the others, which are paid for."""
    source = str(item.get("b64_json") or "") if isinstance(item, dict) else ""
    link = str(item.get("url") or "") if isinstance(item, dict) else ""
    try:
        if link and not source and not link.startswith("data:"):
            return await _download(link, URL(f"{server.base_url}/").with_user(None), options)
        return base64.b64decode((source or link).rpartition(",")[2])
    except ValueError:
        return ToolError("its data is not base64.")
    except TimeoutError:
        return ToolError(f"its download took over {options.timeout:g} s.")
    except ToolError as error:
        return ToolError(str(error).replace("tools.web.", "tools.media."))


async def _download(link: str, server: URL, options: MediaOptions) -> bytes:
    """Without the key. The server's own address is allowed, since the user chose it."""
    own = f"{server.host_subcomponent}:{server.port}"
    rules = WebOptions(private_hosts=(own, *options.private_hosts), max_bytes=_MAX_BYTES)
    async with asyncio.timeout(options.timeout):
        return (await Downloader(rules).get(parse_url(link, server))).data


def _save(folder: Path, stem: str, data: bytes) -> str:
    if not (media_type := image_type(data)):
        raise ToolError("what the server sent is not PNG, JPEG, WebP or GIF.")
    ending = media_type.removeprefix("image/").replace("jpeg", "jpg")
    numbers = count(1)
    while True:
        path = folder / f"{stem}-{next(numbers)}.{ending}"
        with suppress(FileExistsError), path.open("xb") as file:
            file.write(data)
            return path.name
