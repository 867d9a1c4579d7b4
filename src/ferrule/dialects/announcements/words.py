"""What the patterns of both languages share."""

import re

COURTESY = re.compile(
    r"\W*(?:ok|okay|sure|certainly|of course|absolutely|alright|all right|right|great|good|perfect|no problem|on it|yes"
    r"|got it|understood|noted|hmm|thank|sorry|apolog|my apolog|you're right|happy to|i(?:'d| would) be"
    r"|i can (?:help|do)|(?:just a|one) (?:moment|sec)|请?稍[等候]"
    r"|好的?|可以|没问题|当然|行|嗯|收到|明白|了解|抱歉|对不起)"
)
"""How a sentence or a clause begins that says nothing of substance."""


def any_of(words: str) -> str:
    """Alternatives parted by white space, with `_` for a space."""
    return f"(?:{'|'.join(words.split()).replace('_', ' ')})"
