"""Say what is wrong with a command line in a sentence, where argparse would print a screen of usage."""

from __future__ import annotations

import re
from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any, NoReturn


class Parser(ArgumentParser):
    _words: Sequence[str] = ()

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self._words = args or ()
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        if message.startswith("the following arguments are required"):  # perhaps because its flag was mistyped
            flags = (word.partition("=")[0] for word in self._words if re.match(r"--\w[\w-]*(=|$)", word))
            if unknown := [flag for flag in flags if flag not in self._option_string_actions]:
                self.refuse(unknown)
        self.exit(2, f"ferrule: {_reworded(message)}\nRun `{self.prog} --help` to see how to use it.\n")

    def refuse(self, words: list[str]) -> NoReturn:
        """For words that were left over. An option's value is not repeated, since it may be an API key."""
        if flag := next((word.partition("=")[0] for word in words if word.startswith("-")), None):
            known = re.findall(r"--\w[\w-]*", self.format_help())
            self.error(f"There is no option {flag}. {_suggestion(flag, known)}")
        self.error("There are too many arguments. If an argument has spaces, put quotes around it.")


def _reworded(message: str) -> str:
    if found := re.fullmatch(r"argument COMMAND: invalid choice: '(.*)' \(choose from (.*)\)", message):
        known = re.findall(r"\w+", found[2])
        remedy = _suggestion(found[1], known) or f"The commands are: {', '.join(known)}."
        return f"There is no command {found[1]!r}. {remedy}"
    if found := re.fullmatch(r"argument (\S+): invalid (int|number|float) value: (.*)", message):
        return f"{found[1]} needs a {'' if found[2] == 'float' else 'whole '}number, not {found[3]}."
    if found := re.fullmatch(r"argument (\S+): expected one argument", message):
        return f"{found[1]} needs a value."
    if found := re.fullmatch(r"argument (\S+): (.*)", message):
        message = f"{found[1]}: {found[2]}"
    message = message[:1].upper() + message[1:].rstrip()
    return message if message.endswith((".", "?")) or ": ferrule " in message else f"{message}."


def _suggestion(written: str, known: list[str]) -> str:
    from ferrule.support.yaml_file import suggestion

    return suggestion(written, known, 0.6)
