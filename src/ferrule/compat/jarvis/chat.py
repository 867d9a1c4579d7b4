"""One conversation with a Jarvis platform, which keeps its own history. Everything here blocks."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Generator, Sequence
from mimetypes import guess_extension
from pathlib import Path, PureWindowsPath

from ferrule.compat.jarvis.base_platform import BasePlatform, text_in
from ferrule.errors import ModelError
from ferrule.messages import AssistantMessage, File, Message, UserMessage
from ferrule.models import Request


class Chat:
    """One instance of a platform, and what it has been told."""

    def __init__(self, name: str, instructions: str, refused: dict[int, File]) -> None:
        self.platform: BasePlatform | None = None
        self.answered: list[Message] | None = None
        """The messages up to its last reply. None during a reply, and for good if that does not end well."""
        self.refused = refused
        """Attachments that failed a run. They stay in the session, and must not fail every later one."""
        self._name, self._instructions = name, instructions
        self._uploads: list[weakref.finalize[[str, bool], Chat]] = []

    def news_in(self, request: Request) -> Sequence[Message] | None:
        """What came after its last reply, or None if the request does not continue this chat."""
        if self.platform is None or self.answered is None or request.instructions != self._instructions:
            return None
        return news_after(self.answered, self._name, request)

    def reply(
        self, platform_class: type[BasePlatform], model: str | None, news: Sequence[Message]
    ) -> Generator[str, None, None]:
        if self.platform is None:
            self.platform = build(platform_class, model)
            self.platform.set_system_prompt(self._instructions)
        left_out = self._upload(self.platform, news)
        notes = "".join(f"\n{file} could not be attached." for file in left_out)
        pieces = self.platform.chat(_as_one_message(news) + notes)
        for piece in [pieces] if isinstance(pieces, str) else map(text_in, pieces):
            if not isinstance(piece, str | None):
                raise ModelError(f"{self._name}: chat() yielded {type(piece).__name__}. Make it yield strings.")
            yield piece or ""

    def keep(self, is_kept: bool) -> None:
        """Whether a stored session refers to the chat, which its service must then not forget."""
        if self.platform is not None:
            self.platform._saved = is_kept  # noqa: SLF001

    def delete(self) -> None:
        platform, self.platform, self.answered = self.platform, None, None
        try:
            if platform is not None and not platform._saved:  # noqa: SLF001
                platform.delete_chat()
        finally:
            for remove in self._uploads:
                remove()

    def _upload(self, platform: BasePlatform, news: Sequence[Message]) -> list[File]:
        """Returns the files that it has to do without. Only the user's new attachments are worth failing for."""
        files = [file for message in news if isinstance(message, UserMessage) for file in message.files]
        if not files:
            return []
        is_supported = platform.support_upload_files()
        if is_supported and platform.upload_files(self._saved_copies(files)):
            return []
        last = news[-1]
        attached = last.files if isinstance(last, UserMessage) else ()
        # A file that a tool returned has its label in the text.
        if needed := [file for file in attached if id(file) not in self.refused and str(file) not in last.text]:
            self.refused.update({id(file): file for file in needed})
            names = ", ".join(file.name or file.media_type for file in needed)
            cause = "failed to upload" if is_supported else "takes no attachments, so it cannot be given"
            raise ModelError(f"{self._name} {cause} {names}. Put the text in the prompt, or choose another model.")
        return files

    def _saved_copies(self, files: list[File]) -> list[str]:
        """They last as long as the chat, since a platform may read them late."""
        folder = tempfile.mkdtemp(prefix="ferrule-upload-")
        self._uploads.append(weakref.finalize(self, shutil.rmtree, folder, True))
        paths = []
        for number, file in enumerate(files):
            name = PureWindowsPath(file.name).name.strip(".")  # this splits at both kinds of slash
            path = Path(folder, str(number), name or f"file{guess_extension(file.media_type) or ''}")
            path.parent.mkdir()
            path.write_bytes(file.data)
            paths.append(str(path))
        return paths


def build(platform_class: type[BasePlatform], model: str | None) -> BasePlatform:
    platform = platform_class.__new__(platform_class)
    if model:  # in later releases `__init__` finds it there
        vars(platform)["model_name"] = model
    platform.__init__()  # type: ignore[misc]
    if model:
        platform.set_model_name(model)
    return platform


def news_after(answered: list[Message], name: str, request: Request) -> Sequence[Message] | None:
    """What follows those messages and the model's own reply to them, if the request begins so."""
    count = len(answered)
    if len(request.messages) < count + 2 or list(request.messages[:count]) != answered:
        return None
    reply = request.messages[count]
    return request.messages[count + 1 :] if isinstance(reply, AssistantMessage) and reply.model == name else None


def _as_one_message(news: Sequence[Message]) -> str:
    *earlier, last = news
    if not earlier:
        return last.text
    transcript = "\n".join(f"<{message.role}>\n{message.text}\n</{message.role}>" for message in earlier)
    return f"The conversation so far, in which you are the assistant:\n{transcript}\n\nNow reply to this:\n{last.text}"
