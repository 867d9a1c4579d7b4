"""Split a Google, NumPy or Sphinx docstring into the tool's description and a note for each parameter."""

import re

_TITLES = "(?:Args|Arguments|Parameters|Params)"
_INDENTED = r"(?:\n*[ \t]+\S.*(?:\n|$))"
# Only the parameters are cut out. The parser would lose other text, and that may be a warning.
_PARAMETERS = re.compile(
    rf"^{_TITLES}:[ \t]*\n{_INDENTED}+"
    rf"|^{_TITLES}\n-+\n(?:\n*[\w*]+(?:, \w+)*(?: ?:.*)?(?:\n|$)(?!-){_INDENTED}*)+"
    rf"|^:(?:param|parameter|arg|type)\b.*(?:\n|$){_INDENTED}*",
    re.MULTILINE,
)


def read_docstring(text: str) -> tuple[str, dict[str, str]]:
    if not _PARAMETERS.search(text):
        return text, {}
    import docstring_parser

    try:
        parameters = docstring_parser.parse(text).params
    except docstring_parser.ParseError:
        return text, {}
    notes = {
        name.strip(): " ".join(parameter.description.split())
        for parameter in parameters
        for name in parameter.arg_name.split(",")
        if parameter.description
    }
    return re.sub(r"\n{3,}", "\n\n", _PARAMETERS.sub("", text)).strip() if notes else text, notes
