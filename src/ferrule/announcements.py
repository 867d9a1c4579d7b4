"""Whether a reply, in English or Chinese, ends by saying what the model is about to do, in place of doing it.

To doubt a real answer is worse than to miss an announcement. So the wording must be plain, the verb must be one
that a tool could carry out, and any sign of a question, a condition or a promise for later settles it as an answer.
"""

from __future__ import annotations

import re

from ferrule.messages import Message, UserMessage


def _any(words: str) -> str:
    """Alternatives parted by white space, with `_` for a space."""
    return f"(?:{'|'.join(words.split()).replace('_', ' ')})"


_LOOKS = """analy[sz]e audit browse calculate check compute consult debug diagnose dig double-check examine explore fetch
find grab grep inspect investigate list load locate look open parse pull query re-?read re-?run read research retrieve
retry review run scan search test trace try validate verify"""
_CHANGES = """activate add adjust append apply approve archive assign attach back_up block book build bump call cancel
change charge clean clear clone close commit compare compile compress configure connect convert copy correct count create
deactivate delete deploy disable download draft edit e-?mail enable escalate execute export extract file filter fix flag
format forward generate implement import initiali[sz]e initiate insert install invoke issue kill label launch lock log
mark merge message migrate modify move navigate notify order patch pay ping place plot post print process publish push
rebuild record refactor refresh refund remove rename reopen replace reschedule reserve reset resolve restart restore
revert rewrite roll_back save schedule send set ship sort submit switch sync tag transfer translate trigger turn_o(?:n|ff)
unlock unzip update upgrade upload write"""
_PHRASES = r"""(?:take|have)_an?(?:other)?_(?:\w+_)?look get_(?:the|that|those|your|it|a|an|some|started|right)
do_(?:that|this|it|so|a|the) make_(?:the|that|this|those|these|a)_(?:\w+_)?(?:change|edit|call|fix|request|update)s?
take_care_of handle_(?:that|this|it) see_(?:what|which|whether|if|how) confirm_(?:the|that_the|whether) gather
use_.{0,40}?(?:tool|function|api|command|calculator|to_\w+) proceed_with (?:start|begin)_(?:with|the) figure_out"""
_ACTION = re.compile(rf"{_any(f'{_LOOKS} {_CHANGES} {_PHRASES}')}\b")
_LOOK = re.compile(rf"{_any(_LOOKS)}\b")
_IDIOM = re.compile(
    _any(r"""look_forward call_(?:you|it|that|this_(?:a|one|done)|him|her|them|me) check_(?:in|back|with)\b try_(?:my|harder)
    try_to_(?:be|keep|remember|avoid|do|help|stay) do_(?:that|it|so)_(?:differently|your) get_(?:it|that)_right set_.*aside
    (?:write|read|format|list|run|send|save)_.*\bin_(?:english|chinese|french|german|spanish|plain|mind) close_(?:by|with)
    switch_(?:back_)?to add_(?:that_(?!to)|one_(?:more|last)) (?:file|mark)_(?:that|it)_(?:away|down) run_you move_on
    (?:mark|count|read)_(?:that|this)_as_a\b""")
)
_NO_ACTION = _any(r"""be keep leave stop wait stay remain remember note let know think explain say tell answer respond
reply help end hand step sign go give pause hold rest assume consider treat refer use speak talk address take bear focus
stick follow continue summari[sz]e recap conclude wrap finish show walk describe share avoid refrain ignore skip drop
forget respect have need see accept admit agree call switch""")

_ADVERBS = _any(r"""now first next then just also quickly simply immediately actually still instead go_ahead_and go_and
(?:need|have|want)_to proceed_(?:to|by) (?:start|begin)_by (?:try|attempt)_to help_you(?:_to)?""")
_INTENT = re.compile(
    r"(?:^|[,;] |\b(?:so|and|but|now|next|first|then) )"
    r"(?:(?P<urgent>let me|allow me to|i(?: now| first| still)? (?:need|have) to|i(?:'m| am) about to|time to)"
    r"|(?P<shared>let's|let us|we(?:'ll| will| need to))"
    r"|i(?:'ll| will| shall| should| must| want to|(?:'m| am)(?: now)? (?:going to|gonna)))"
    rf"(?: {_ADVERBS})* (?P<deed>.+)"
)
_UNDER_WAY = re.compile(
    r"(?:^(?:(?:ok|okay|sure|alright|on it|now|just),? )*|(?P<own>(?:^|, )i(?:'m| am) (?:now |just |currently )?))"
    r"(?P<stem>[a-z-]+)ing(?P<rest> .+|\W*)$"
)
_AT_ONCE = re.compile(r"(?<!for )(?<!by )\bnow\b|\b(?:(?:right|straight) away|immediately|first|next)\b|(?::|\.\.\.)$")
_STATES = re.compile(
    r"\b(?:is|are|was|were|has|takes|gives|gave|shows|showed|returns|returned|failed|works|worked|costs|means|requires"
    r"|will|would|can|could|should|may|might|did|does|complete|completed|done|finished|succeeded)\b"
)
_LATER = _any(r"""once when(?:ever)? unless until after before_(?:i|any\w*|each|every) as_soon_as as_long_as in_case
provided later tomorrow tonight soon shortly next_(?:time|week|month|year) from_(?:now|here) going_forward future
always only never every_time each_time (?:as|where)_needed daily weekly not no_(?:more|further) cannot yourself""")
_PUT_OFF = re.compile(
    rf"\b{_LATER}\b|n't|(?<!check )(?<!see )(?<!verify )(?<!out )(?<!confirm )(?<!determine )\bif\b"
    r"|: \S|=|, (?:yes|no|it|that|the \w+ is|there)\b"
)
_TURNS_TO_USER = re.compile(
    r"[?？]|\blet me know|\bfeel free|\bplease (?!wait|hold|give me a|bear|stand|allow|hang)"
    r"|\b(?:if|once|when|after|unless) you\b|\b(?:tell|send|give|show) me (?!a (?:moment|sec|minute)|one|just)"
    r"|\bneed (?:your|you|to know)|\bjust say|\bi (?:can't|cannot|won't|will not|am unable)|\bi'm (?:unable|not able)"
    r"|[吗呢][。！]?$|请(?![稍等耐求])|告诉我|如[果需有您你]|若|的话|需要[您你]|随时|我(?:无法|不能|不会)"
)
_AGREES = re.compile(r"understood|noted|got it|will do|you're welcome|明白|了解|知道了|收到|记住了|不客气")
_NOW = re.compile(r"(?<!for )\bnow\b|right away|let me|现在|这就|马上|立[即刻]|正在|让我|我来")

_ZH_LOOKS = "查|搜|检索|读|看|找|获取|计算|算一?下|核[对实]|确认一下|验证|分析|打开|列出|运行|执行|调[用取]|测试|试|跑|统计|浏览|抓取"
_ZH_CHANGES = _any("""创建 新建 建 写 修?改 更[改换] 修复 更新 删 移 添加 加 保存 存 发 取消 退 提交 下单 预[订约定] 订 标记 打上?.{0,6}标签 设置 安装
部署 下载 上传 导[入出] 生成 转[换账] 复制 重[启命置] 启动 关闭 处理 办理 操作 安排 通知 替换 合并 清[理除空] 编[辑译] 备份 同步
推送 支付 整理 翻译 绘制 连接 拉取 提取 解[压析] 归档 定位 配置 回滚 [使利]?用.{0,24}(?:工具|函数|命令|接口)""")
_ZH_NOW = "现在|这就|马上|立即|立刻|正在|接下来|下面|首先|先"
_ZH_INTENT = re.compile(
    rf"(?:^|[，,；;] ?)(?:那么?|所以|因此)?(?P<lead>(?:(?:{_ZH_NOW})，?)*(?:让我们?|我们?)?"
    rf"(?:{_ZH_NOW}|来|去|将|会|就|要|再|还|需要|得|准备|开始|继续|重新|尝试|直接|快速|[帮为给替][您你])*)"
    rf"(?:[把将对给为在从向通根][^，,。]{{0,30}}?)?(?:(?P<look>{_ZH_LOOKS})|{_ZH_CHANGES})(?P<rest>.*)"
)
_ZH_PUT_OFF = re.compile(
    "以后|今后|(?<!然)后[，,我再会就]|下次|稍后(?![。！]|$)|明天[再我]|每次|一旦|等[您你到]|才能|始终|一直|都会|只会|尽快|已经?[为帮]|完[成毕]了|即可"
    r"|(?<![是要对能会在])不(?!同)|(?<!有)没|[：:] ?\S|=|[您你](?:可以|需要|应该)|[过到好完]了"
)
_ZH_GOES_ON = re.compile("$|然后|再|并|接着|以便?|看|确[认保]|了解|找|获取|同时|请?稍|请耐心|马上|为[您你]|帮[您你]")

_FILLER = re.compile(
    r"(?:(?:please|just) )*(?:(?:give me |wait )?(?:just )?(?:one|a) (?:moment|sec|second|minute)|hold on|hang (?:on|tight)"
    r"|wait|stand by|bear with me)\b.{0,12}$|(?:this|that|it) (?:will|should|may|might|won't) (?:only |just )?"
    r"(?:take|help|tell|show|give|let)\b|(?:then )?i'll (?:let you know|report back|get back to you|be right back)"
    r"|请?[您你]?(?:稍[等候后]|耐心等)[^，,]{0,4}$|马上就好"
)
_WAITS = re.compile(r"\b(?:moment|wait|hold on|hang on|bear with me|sec|second) while i\b")
_COURTESY = re.compile(
    r"\W*(?:ok|okay|sure|certainly|of course|absolutely|alright|all right|right|great|good|perfect|no problem|on it|yes"
    r"|got it|understood|noted|hmm|thank|sorry|apolog|my apolog|you're right|happy to|i(?:'d| would) be|i can (?:help|do)"
    r"|好的?|可以|没问题|当然|行|嗯|收到|明白|了解|抱歉|对不起)"
)
_QUOTED = re.compile(r"`[^`\n]*`|\"[^\"\n]*\"|“[^”\n]*”|「[^」\n]*」|(?<!\w)'[^'\n]*'(?!\w)|https?://\S+")
_SENTENCE_END = re.compile(r"(?<=[.!])\s+|(?<=[。！])|\s*\n\s*|\s*—+\s*| [–-] ")
_ASKS_FOR_WORDING = re.compile(
    r"\b(?:translat|rephras|reword|paraphras|proofread|role-?play|how (?:do|would) (?:i|you) say)|翻译|译成|润色|改写|怎么说|造句",
    re.IGNORECASE,
)


def only_announces(text: str) -> bool:
    if "```" in text:
        return False
    plain = re.sub(r"[*#]|\b_|_\b", "", _QUOTED.sub("x", text.lower().replace("’", "'").replace("…", "...")))
    if _TURNS_TO_USER.search(plain):
        return False
    sentences = [one.strip(" ()（）") for one in _SENTENCE_END.split(plain) if re.search(r"\w", one)]
    waits = False
    while sentences and _FILLER.match(sentences[-1]):
        waits = bool(sentences.pop())
    if not sentences or re.match(r"[->•|]|\d+[)、]", sentences[-1]):
        return False
    *earlier, last = sentences
    # After something of substance, "I'll send it" may close an answer. After "Understood", it may be a standing rule.
    if _AGREES.match(plain) and not (waits or _NOW.search(last)):
        return False
    stands_alone = waits or all(map(_COURTESY.match, earlier))
    return _in_english(last, stands_alone) or _in_chinese(last, stands_alone)


def is_dictated(text: str, before: Message) -> bool:
    """Whether the words are someone else's, which the model was to repeat or to translate."""
    asks_for_wording = isinstance(before, UserMessage) and _ASKS_FOR_WORDING.search(before.text)
    return bool(asks_for_wording) or text.rstrip(".。") in before.text


def _in_english(sentence: str, stands_alone: bool) -> bool:
    if _PUT_OFF.search(sentence):
        return False
    if _WAITS.search(sentence):
        return True
    at_once = bool(_AT_ONCE.search(sentence))
    if not (intent := _INTENT.search(sentence)):
        return _is_under_way(sentence, stands_alone, at_once)
    deed = intent["deed"]
    if _IDIOM.match(deed):
        return False
    if not (_ACTION.match(deed) or _is_gerund_of_action(deed)):
        takes_object = re.match(rf"(?!{_NO_ACTION}\b)\w+ (?:the|that|this|those|these|your|it|them)\b", deed)
        return bool(takes_object and stands_alone and re.search(r"(?<!for )\b(?:now|right away)\b", sentence))
    if intent[0].startswith("and ") and not intent["urgent"]:  # "Say the word and I'll run it."
        return at_once
    if intent["shared"]:
        return at_once or (intent["shared"].startswith("let") and bool(_LOOK.match(deed) or stands_alone))
    return bool(at_once or stands_alone or intent["urgent"] or _LOOK.match(deed))


def _is_under_way(sentence: str, stands_alone: bool, at_once: bool) -> bool:
    """As in "Checking the log now.", but not "Checking the log takes a minute."."""
    if not (found := _UNDER_WAY.search(sentence)) or _STATES.search(rest := found["rest"]):
        return False
    if not _is_gerund_of_action(f"{found['stem']}ing{rest}") or rest.startswith((" forward", " good", " on ", " as ")):
        return False
    return at_once or (stands_alone and bool(re.match(r" (?:up |for |into )?(?:the|that|your|it)\b[^,]{0,30}$", rest)))


def _is_gerund_of_action(words: str) -> bool:
    if not (found := re.match(r"([a-z-]+)ing\b(.*)", words)):
        return False
    stem, rest = found.groups()
    return any(_ACTION.match(verb + rest) for verb in (stem, f"{stem}e", stem[:-1]))


def _in_chinese(sentence: str, stands_alone: bool) -> bool:
    start = 0
    while found := _ZH_INTENT.search(sentence, start):
        lead, start = found["lead"], found.start() + 1
        # With no subject, "先检查电源" is advice to the user.
        if not (re.search("我.|让我|正在|这就|.[帮为给替][您你]", lead) or re.match("(?:马上|现在[来开])", lead)):
            continue
        if _ZH_PUT_OFF.search(sentence[found.start() :]) or re.search("(?<![然最])后|时[，,]|一旦", sentence[: found.end("lead")]):
            return False
        clause, *later = re.split("[，,；;] ?", found["rest"])
        if re.search("了[。！]?$|的是|^[了过到]", clause) or not all(map(_ZH_GOES_ON.match, later)):
            return False
        if re.search(f"{_ZH_NOW}|让我|来", lead):
            return True
        return "我们" not in lead and (stands_alone or bool(found["look"] and "会" not in lead))
    return False
