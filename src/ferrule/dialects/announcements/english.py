"""An announcement in one English sentence, in lower case."""

import re

from ferrule.dialects.announcements.words import COURTESY, any_of

_LOOKS = """analy[sz]e audit browse calculate check compute consult debug determine diagnose dig double-check
examine explore fetch find grab grep inspect investigate list load locate look open parse pull query re-?read
re-?run read research retrieve retry review run scan search test trace try validate verify"""
"""These only find something out, so they are announcements even in a bare "I'll" after a finding."""
_CHANGES = """activate add adjust append apply approve archive assign attach back_up block book build bump call
cancel change charge clean clear clone close commit compare compile compress configure connect convert copy correct
count create deactivate delete deploy disable download draft edit e-?mail enable escalate execute export extract
file filter fix flag format forward generate implement import initiali[sz]e initiate insert install invoke issue
kill label launch lock log mark merge message migrate modify move navigate notify order patch pay ping place plot
post print process publish push rebuild record refactor refresh refund remove rename reopen replace reschedule
reserve reset resolve restart restore revert rewrite roll_back save schedule send set ship sort submit switch sync
tag transfer translate trigger turn_o(?:n|ff) unlock unzip update upgrade upload write"""
_PHRASES = r"""(?:take|have)_an?(?:other)?_(?:\w+_)?look get_(?:the|that|those|your|it|a|an|some|started|right)
do_(?:that|this|it|so|a|the)
make_(?:the|that|this|those|these|a)_(?:\w+_)?(?:change|edit|call|fix|request|update)s? take_care_of
handle_(?:that|this|it) see_(?:what|which|whether|if|how|the) work_(?:on|out) ask_the_\w+_agent
confirm_(?:the|that_the|whether) gather use_.{0,40}?(?:tool|function|api|command|calculator|to_\w+) go_through
make_a_new proceed_(?:with|to) (?:start|begin)_(?:with|the) figure_out"""
_ACTION = re.compile(rf"{any_of(f'{_LOOKS} {_CHANGES} {_PHRASES}')}\b")
_LOOK = re.compile(rf"{any_of(_LOOKS)}\b")
_IDIOMS = r"""look_forward call_(?:you|it|that|this_(?:a|one|done)|him|her|them|me) check_(?:in|back|with)\b
try_(?:my|harder) try_to_(?:be|keep|remember|avoid|do|help|stay) do_(?:that|it|so)_(?:differently|your)
get_(?:it|that)_right set_.*aside
(?:write|read|format|list|run|send|save)_.*\bin_(?:english|chinese|french|german|spanish|plain|mind)
close_(?:by|with) switch_(?:back_)?to add_(?:that_(?!to)|one_(?:more|last)) (?:file|mark)_(?:that|it)_(?:away|down)
run_you move_on (?:mark|count|read)_(?:that|this)_as_a\b"""
_IDIOM = re.compile(any_of(_IDIOMS))
"""These begin like an action and are none."""
_NO_ACTION = any_of(r"""be keep leave stop wait stay remain remember note let know think explain say tell answer
respond reply help end hand step sign go give pause hold rest assume consider treat refer use speak talk address
take bear focus stick follow continue summari[sz]e recap conclude wrap finish show walk describe share avoid
refrain ignore skip drop forget respect have need see accept admit agree call switch""")
"""Any other verb counts as an action where it is to be done "now"."""

_ADVERBS = any_of(r"""now first next then just also quickly simply immediately actually still instead go_ahead_and
go_and (?:need|have|want)_to proceed_(?:to|by) (?:start|begin)_by (?:try|attempt)_to help_you(?:_to)?""")
_INTENT = re.compile(
    r"(?:^|[,;] |\b(?:so|and|but|now|next|first|then) )"
    r"(?:(?P<urgent>let me|allow me to|i(?: now| first| still)? (?:need|have) to|i(?:'m| am) about to|time to)"
    r"|(?P<shared>let's|let us|we(?:'ll| will| need to))"
    r"|i(?:'ll| will| shall| should| must|(?:'m| am)(?: now)? (?:going to|gonna)))"
    rf"(?: {_ADVERBS})* (?P<deed>.+)"
)
_UNDER_WAY = re.compile(
    r"(?:^(?:(?:ok|okay|sure|alright|on it),? )*|(?:^|, )i(?:'m| am) )(?:just |currently |(?P<now>now ))?"
    r"(?P<stem>[a-z-]+)ing(?P<rest> .+|\W*)$"
)
_ANY_ACTION_NOW = re.compile(
    rf"(?!{_NO_ACTION}\b)\w+ (?:up )?(?:the|that|this|your|it)\b.*(?<!for )\b(?:now|right away)\b"
)
_OBJECT = re.compile(r"\b(?:the|that|this|those|these|your|it|them|an?|all|for|by|again|wh\w+|if|x)\b|\d|\w\.\w")
"""A promise about manner, as in "I'll write more briefly", has none. `x` stands for a quotation."""
_AT_ONCE = re.compile(
    r"(?<!for )(?<!by )\bnow\b|\b(?:(?:right|straight) away|immediately|first(?! thing)|next)\b|(?::|\.\.\.)$"
)
_STATES = re.compile(
    r"\b(?:is|are|was|were|has|takes|gives|gave|shows|showed|returns|returned|failed|works|worked|costs|means|requires"
    r"|will|would|can|could|should|may|might|did|does|complete|completed|done|finished|succeeded)\b"
)
_LATER = any_of(r"""once(?!_more|_again) when(?:ever)? unless until after before_(?:i|any\w*|each|every) as_soon_as
as_long_as in_case provided later (?<!for_)tomorrow (?<!for_)tonight soon shortly next_(?:time|week|month|year)
from_(?:now|here) going_forward future always only never every each_time nothing anything whatever
(?:as|where)_needed daily weekly not no_(?:more|further) cannot yourself""")
_PUT_OFF = re.compile(
    rf"\b{_LATER}\b|n't|(?<!check )(?<!see )(?<!verify )(?<!out )(?<!confirm )(?<!determine )\bif\b"
    r"|: \S|=|, (?:yes|no|it|that|the \w+ is|there)\b"
)
"""A condition, a later time, a denial, or the answer itself in the same sentence."""
_WAITS = re.compile(
    r"\b(?:moment|wait|hold(?: on)?|hang on|bear with me|sec|second) while i\b|^give me a (?:moment|sec\w*) to\b"
)


def announces(sentence: str, stands_alone: bool) -> bool:
    sentence = sentence.rpartition(", so ")[2]  # the reason may hold any word
    if _PUT_OFF.search(sentence):
        return False
    if _WAITS.search(sentence):
        return True
    if not (intent := _INTENT.search(sentence)):
        return _is_under_way(sentence, stands_alone)
    deed, opening = intent["deed"], sentence[: intent.start()]
    if _IDIOM.match(deed):
        return False
    if not (_ACTION.match(deed) or _is_gerund_of_action(deed)):
        return bool(stands_alone and _ANY_ACTION_NOW.match(deed))
    if _AT_ONCE.search(sentence) or intent["urgent"]:
        return True
    if intent["shared"]:
        return intent["shared"].startswith("let") and bool(stands_alone or _LOOK.match(deed))
    # What is left is a bare "I'll", which may hang on its opening, as in "With your approval, I'll delete it."
    is_free = not opening or opening.startswith("to ") or COURTESY.match(opening)
    return bool(is_free and _OBJECT.search(deed) and (stands_alone or _LOOK.match(deed)))


def _is_under_way(sentence: str, stands_alone: bool) -> bool:
    """As in "Checking the log now.", but not "Checking the log takes a minute."."""
    if not (found := _UNDER_WAY.search(sentence)) or _STATES.search(rest := found["rest"]):
        return False
    if not _is_gerund_of_action(f"{found['stem']}ing{rest}"):
        return False
    has_object = re.match(r" (?:up |for |into )?(?:the|that|your) (?:\w+ )?\w+(?:(?<!s)\.|:)$", rest)
    is_at_once = re.search(r"(?:(?<!for )\bnow[.!:]?|\.\.\.)$", rest) or found["now"]
    return bool(is_at_once or (has_object and stands_alone))


def _is_gerund_of_action(words: str) -> bool:
    if not (found := re.match(r"([a-z-]+)ing\b(.*)", words)):
        return False
    stem, rest = found.groups()
    return any(_ACTION.match(verb + rest) for verb in (stem, f"{stem}e", stem[:-1]))
