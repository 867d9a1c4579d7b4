"""The `media` toolset. Pillow and the network are loaded by the call that needs them."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from ferrule.builtins import Surroundings
from ferrule.builtins.media.inputs import AUDIO, IMAGE, Places
from ferrule.builtins.media.options import MediaOptions, choose_server, default_size
from ferrule.builtins.options import read_options
from ferrule.errors import ConfigError
from ferrule.messages import File
from ferrule.support.packages import how_to_install
from ferrule.tools import Context, Tool, Toolset
from ferrule.tools.concern import Concern
from ferrule.tools.schema import object_schema
from ferrule.tools.toolset import BUILT_IN, Unavailable

_FOLDER = "images"
_SIDE = {"type": "integer", "minimum": 64, "maximum": 4096}
_DRAW = (
    "Make new pictures from a description, when the user asks for one. "
    "Saves them and gives their paths as your answer, so do any other work first."
)
_DRAW_PARAMETERS = {
    "prompt": {"type": "string", "minLength": 1, "maxLength": 32_000, "description": "What the picture shows."},
    "n": {"type": "integer", "minimum": 1, "maximum": 10, "default": 1, "description": "How many. Each may be billed."},
    "width": _SIDE | {"description": "In pixels, such as 1024."},
    "height": _SIDE | {"description": "In pixels, such as 1024."},
}
_LOOK = "Answer a question about a picture, or find things in it. Gives the picture back with labelled boxes."
_LISTEN = "Answer a question about speech in a recording. Gives the answer and the transcript."
_QUESTION_PARAMETERS = {
    "query": {"type": "string", "minLength": 1, "description": "The question."},
    "path": {"type": "string", "description": "A file, or an attachment's name. Leave it out for the one attached."},
}
_SPELLINGS = {"question": "query"} | dict.fromkeys(("file", "image", "image_path", "audio", "audio_path"), "path")


class Media(Toolset):
    """Make pictures, and answer questions about pictures and recordings."""

    name = "media"

    def __init__(self, surroundings: Surroundings) -> None:
        self._options = read_options(MediaOptions, self.name, surroundings.settings)
        self._places = Places(surroundings)
        tools, missing = [], []
        for name, make in (("text2images", self._drawer), ("image_qa", self._looker), ("audio_qa", self._listener)):
            try:
                tools.append(make(name))
            except ConfigError as error:
                missing.append(Unavailable(name, str(error), BUILT_IN, expected=not surroundings.settings))
        self.unavailable = tuple(missing)
        super().__init__(tools=tools)

    def _drawer(self, name: str) -> Tool:
        server, usual = choose_server(self._options), default_size(self._options)

        async def draw(context: Context, prompt: str, n: int = 1, width: int = 0, height: int = 0) -> str:
            from ferrule.builtins.media.generating import generate

            size = f"{int(width or height)}x{int(height or width)}" if width or height else usual
            folder = self._places.folder(context, _FOLDER)
            return await generate(server, self._options, prompt, int(n), size, folder, _FOLDER)

        def review(_: Mapping[str, Any], context: Context) -> Concern | None:
            return self._places.review(context, _FOLDER, writing=True)

        schema = object_schema(_DRAW_PARAMETERS, "prompt")
        return Tool(
            name, _DRAW, schema, draw, timeout=2 * self._options.timeout + 10, review=review, return_direct=True
        )

    def _looker(self, name: str) -> Tool:
        if not find_spec("PIL"):
            raise ConfigError(f"It needs the package pillow. {how_to_install('PIL')}")

        async def look(context: Context, query: str, path: str = "") -> str | list[str | File]:
            from ferrule.builtins.media.looking import answer

            return await answer(context, self._options, await self._places.file(context, path, IMAGE), query)

        return self._questioner(name, _LOOK, look, "vqa_processor")

    def _listener(self, name: str) -> Tool:
        server = choose_server(self._options)

        async def listen(context: Context, query: str, path: str = "") -> str:
            from ferrule.builtins.media.listening import answer

            return await answer(context, server, self._options, await self._places.file(context, path, AUDIO), query)

        return self._questioner(name, _LISTEN, listen, "aqa_processor")

    def _questioner(self, name: str, description: str, function: Any, alias: str) -> Tool:
        return Tool(
            name,
            description,
            object_schema(_QUESTION_PARAMETERS, "query"),
            function,
            read_only=True,
            timeout=2 * self._options.timeout + 10,
            aliases=[alias],
            parameter_aliases=_SPELLINGS,
            review=self._places.review_file,
        )
