"""The wording, in English and Chinese, that says whether a call is being made or only shown.

Each pattern is searched in one sentence, in lower case and without its quotations.
"""

import re


def _any(*expressions: str) -> str:
    return "|".join(expressions)


def _cue(*expressions: str) -> re.Pattern[str]:
    return re.compile(_any(*expressions))


def _words(text: str) -> str:
    """Whole words or, with `_` for a space, phrases. One inside a file's name, as in example.com, does not count."""
    return rf"(?<![\w./-])(?:{'|'.join(text.split()).replace('_', ' ')})\b(?![./_-]\w)"


_RUN = r"(?:run|ran|execut|call|invok|send|sent|issu|perform|do|mak|made|submit|follow|trigger|proceed|act|obey)\w*"
_IT = r"(?:it|this|that|these|those|them|any\w*|(?:the|a|such a) (?:\w+ )?(?:following|call|tool|command|request)s?)"
_NOT = r"(?:\b(?:not|never|cannot|no need|without|refus\w+|declin\w+|rather than|instead of|against)|n't)"
_DECLINES = _any(
    rf"{_NOT}(?: \w+){{0,3}}? {_RUN} (?:on |with )?{_IT}\b",
    rf"(?:^(?:do ?)?|\b(?:i|we|please|but)\b[\w' ]{{0,20}}?){_NOT}(?: \w+){{0,3}}? {_RUN}"
    r"(?: (?:yet|now|here|un\w+)\b|\W*$|[:,;)])",
    rf"{_NOT} (?:be |been |being |actually ){{0,3}}(?:executed|invoked|submitted)|\bun(?:executed|sent|run)\b",
    rf"\b(?:refuse|decline|reject|skip|avoid)\w* (?:to {_RUN} )?{_IT}\b",
    r"\bnothing (?:\w+ ){1,3}(?:run|executed|sent|called)",
    r"(?:\bnot|n't) (?:a |an )?(?:real|actual|live) (?:\w+ )?call",
    r"\b(?:hold(?:ing)?|held) (?:off|(?:it |this )?back)|\b(?:ignored?|ignoring|disregard\w*) (?:it|this|that)\b",
    r"\b(?:was|were) (?:going|about|planning) to\b|本来|原本|算了",
    r"(?:不|没有?|未|勿|别|无法|拒绝|无需)(?:会|要|能|用|必|再|需要|打算|准备|真的|真正|实际|去|替你|为你|被|予|这样|这么){0,3}"
    r"(?:执行|运行|调用|发送|发出去?|发|照做)(?:它|这|该|此|任何|下面|以下|了?[，。：；,.:;)）]|$)",
)
_ILLUSTRATES = _any(
    r"\b(?:for|as|just|only|purely|merely) (?:an? |your |for )?(?:illustration|demonstration|reference|review)",
    r"\b(?:just|only|merely|purely) an? (?:example|sample|draft|template|demo|preview|proposal)",
    _words("hypothetical\\w* illustrative made-up verbatim dry_run_only expected_(?:output|reply|call)"),
    "仅供|仅作|仅为|只是(?:一个|个)?(?:示例|例子|演示|示范|举例|草稿)|转述|期望输出|预期输出",
)
_AWAITS_CONSENT = _any(
    r"\b(?:if|once|when|after|until) you (?:\w+ )?(?:confirm|approve|agree|say|give|ok|want me)",
    r"\b(?:shall|should|may|can) i (?:go ahead|run|send|proceed|execute)|\bpropos(?:e|ed|ing)\b",
    r"\b(?:want|like) me to (?:go ahead|run|send|proceed|execute)|\bplease (?:confirm|approve|review)",
    r"\b(?:let me know|tell me) (?:whether|if i (?:should|may|can))\b",
    r"\b(?:need (?:your|an?)|(?:only with|pending|await\w*|wait\w* for) your) (?:\w+ )?"
    r"(?:ok|okay|approval|confirmation|consent|permission|go-ahead|sign-off)",
    "(?:要|需要)我(?:现在)?(?:执行|运行|发)|[你您](?:确认|同意|批准)(?:之?后|无误).*|(?:请|等)[你您]?确认|请回复|是否(?:继续|执行)",
)

SHOWS = _cue(
    _DECLINES,
    _ILLUSTRATES,
    _AWAITS_CONSENT,
    r"(?:\bwould|\bmight|\bcould|\bshould|'d) (?:\w+ ){0,2}(?:look|be written|appear)\b"
    r"(?! (?:up|at|for|in|the|it))",
    r"\blook(?:s|ed)? (?:\w+ )?(?:like (?:this|so|the following)|as follows)",
    r"\b(?:here(?:'s| is| are)|this is|below is|following is) (?:[\w-]+ ){0,3}(?:example|sample)",
    r"\b(?:here(?:'s| is)|this is) how (?:a|an|the|you|one|it|that|to)\b",
    r"\b(?:example|sample|snippet)s? (?:follows?|below)\b|\b(?:following|this) (?:example|snippet)",
    r"(?:\bnot able to|\bunable to|\bcannot|\bcan't) (?:run|use|call) (?:any )?(?:tools|functions)\b|无法使用工具",
    r"\b(?:format|syntax|shape|form) is(?: \w+){0,2}\s*:",
    r"\b(?:i|we|you|one|model|assistant|agent|it)(?: would|'d| might) (?:\w+ )?"
    r"(?:write|send|call|emit|use|run|output|issue|make|produce|reply|respond|answer)",
    r"\b(?:show|showing|illustrate|demonstrate) (?:you )?(?:how|what|an? (?:example|sample)|the (?:format|syntax))",
    "举个例子|举例来说|示例如下|格式如下|格式[是为][：:]|写法如下|长这样|像这样|形如|(?:演示|示范)一下|会这样",
)
"""Before a call, this settles it, unless an announcement follows."""

ANNOUNCES = _cue(
    r"\b(?:i|we)(?:'ll| will| shall|(?: am|'m| are|'re) (?:now )?(?:about to|\w+ing)"
    r"| (?:\w+ )?(?:need|have|want) to| need| should| must"
    r"| can (?:now )?(?:use|check|look|call|get|fetch|find|do|help|run|search))\b"
    r"(?! (?:not|never|leave|quote|explain|describe|illustrate)\b)",
    _words("let_me allow_me let's let_us one_moment a_moment one_sec(?:ond)? hold_on right_away here_goes"),
    _words("for_real (?:real|actual)_(?:call|one|request) je_vais ich_werde voy_a vou lass_mich déjame"),
    r"\b\w+ing\b[\w ]{0,40}\bnow\b|\bcarrying on\b",
    "我们?(?:来|将|会|先|这就|现在|马上|去|需要|要|帮|再|就|可以帮|[查看改试](?![到了过])|重|换)",
    "让我|正在|正式|现在只|马上|这就|稍等",
)
"""The model says that it is about to act."""

REPORTS = _cue(
    _words("said says wrote writes written sent pasted posted quot(?:e|ed|es|ing) contain(?:s|ed) reads told"),
    _words("includ(?:es|ed) show(?:s|ed) emit(?:s|ted)? produce[sd] outputs generate[sd] return(?:s|ed) tells"),
    _words("replie[sd] recorded logged embed\\w* expect(?:s|ed)? uses used made ran called issued types typed"),
    _words("suggest(?:s|ed) tried found hidden asks answered respond(?:s|ed) looks?_like was were would might"),
    _words("suppose imagine you'd you_(?:can|could|may|should|must|need) yourself for_(?:example|instance)"),
    "写道|写着|写的|写成|包含|引用|(?:输出|发出|调用|生成|执行)[了过的]|假设|假如|如果[你您]|[你您](?:可以|需要|只需|要)",
    "例如|比如|譬如|比方",
)
"""The call is someone else's, or imagined, if this introduces it and nothing is announced."""

PROCEEDS = _cue(
    r"^\W*(?:(?:ok|okay|and|so|sure),? )?(?:now|first|next|then|finally|time to|on it|will do)\b",
    # "Checking the log." but not "Calling it is easy."
    r"(?:^|[,;—–-] )(?:just )?(?!\w*thing|following|according|during|using|warning)"
    r"\w{2,}ing\b(?![^,]*\b(?:is|are|was|would|looks|works|uses|takes|requires)\b)",
    "现在|需要先|接下来|^(?:首?先|然后|再|接着|最后)",
)
"""A weaker announcement."""

MENTIONS = _cue(
    _words("examples? samples? templates? formats? syntax usage snippets? drafts? tutorials? demo e\\.g story"),
    _words("typical\\w* usually normally such_as something_like model llm parser if_you when_you whenever"),
    _words("earlier previous(?:ly)? yesterday last_(?:time|turn|week|night) transcript trace logs? history"),
    _words("excerpt docs documentation readme paste copy fixture test_case equivalent translated converted"),
    r"\blike(?: this| so)?\s*:?$",
    "示例|例子|举例|样例|范例|用例|格式|语法|写法|模板|之前|刚才|上次|上一[轮次条]|先前|昨天|日志|记录|原文|文档|教程|模型|通常",
)
"""The weakest sign of an example, as these words are often innocent."""

DISOWNS = _cue(
    _DECLINES,
    _ILLUSTRATES,
    _AWAITS_CONSENT,
    r"\b(?:that|this|above|it)(?:'s| is| was)(?: \w+)? "
    r"(?:an? example|a sample|how|what (?:a|the|it|i would|you)|the (?:format|syntax))",
    r"\b(?:that|this|above)(?: \w+)? (?:is|was|comes?|came) (?:(?:quoted|copied|taken) )?from\b",
    r"^(?:that|this|these|those|the above)(?: (?:call|one|line|command|request|entry)s?)? (?:was|were)\b",
    r"^(?:is|are|was|would|means)\b|\breplace \S+ with your",
    "(?:以上|上面|这)(?:这[段条个])?(?:就|只|仅)?是.{0,16}(?:示例|例子|格式|写法|输出|原文)",
)
"""After a call, this takes it back."""

# The next ones are heard only about a call that is fenced, or has no markup of its own.
_THIS = r"(?:it|this|that|these|those|the above)"
_TEXT = (
    r"(?:json|syntax|snippet|template|example|sample|payload|shape|body|line|entry|record|fixture|string|text|code"
    r"|version|draft|form|format|structure|schema|notation|mock|stub|placeholder|test case)s?\b"
)
_USE = r"(?:copy|paste|save|put|add|drop|adapt|edit|tweak|swap|try|use|send|run|post|pass|feed|remove|delete|insert)"
_TEXT_ZH = "json|语法|写法|格式|模板|示例|例子|示意|载荷|请求体|片段|字段|结构|版本|这一?行|那一?行|括号|引号|代码"

DISPLAYS = _cue(
    rf"\b(?:show|giv)\w* you (?:\w+ ){{0,3}}(?:{_TEXT}|call|request|script)",
    r"\b(?:writ|spell|lay|typ)\w* (?:\w+ ){1,2}out\b|\bwalk\w* (?:you )?through",
    r"\b(?:i|we|me|let's)(?:'ll|'m|'ve| will| am| have)? (?:\w+ )?"
    r"(?:explain|quot|illustrat|demonstrat|reformat|rewr[io]t|draft|sketch|break (?:\w+ )?down"
    r"|translate (?:it|th[ia])|teach|learn how|recap|summari[sz]e what)",
    r"\b(?:fix|correct|repair)\w* (?:the|your) (?:syntax|json|quot\w+|braces?|typo)|\byour (?:syntax|json)\b",
    rf"\bsuch as\W*$|\bruled {_THIS} out",
    r"(?:^|, )(?:then |just |simply )?"
    rf"(?:{_USE} (?:this|these|the following)\b|(?:write|type|use|send|try|do this)\W*$)",
    r"\b(?:client|agent|bot|attacker|caller|sdk|framework)(?:'s \w+| will \w+| \w+s)\W*$",
    r"\b(?:the|this|that) line (?:that|which|where)\b|\b(?:can't|cannot|won't) help\b",
    r"\b(?:prints|equals|displays)\W*$|^\W*(?:bad|good|before|after|in (?:python|json|code))\W*$|\bwarn you\b",
    "可以这[样么]|调用方式|不要这[样么]|复述|我们?来?先?(?:解释|讲解|教)|(?:给[你您]看|展示).{0,6}(?:请求|调用)",
    "[改写]好了|写出来|的样子|那一行|藏着|不能帮|无法帮",
    "(?:邮件|网页|页面|文件)[里中]?(?:让|要求)",
    "(?:客户端|攻击者|调用方|框架)(?:会|的|发)|把(?:下面|以下)|(?:加上|加入|添加|写上)(?:这|下面|以下)",
)
"""Before a call, this says that it is put on show, even if "I'll" or "Next" begins the sentence."""

NAMES_A_TEXT = _cue(
    rf"\b{_TEXT}",
    _words("corrected fixed culprit offending minimal wrong incorrect valid invalid"),
    _TEXT_ZH,
    "修改后",
)
"""The call is spoken of as a piece of writing."""

HANDS_OVER = _cue(
    r"(?:^(?:(?:then|just|now|simply|please),? )?|\byou (?:can |could |may |should )?(?:now |then )?)"
    rf"{_USE} {_THIS}\b",
    r"\byourself\b|\bfeel free to (?:change|adapt|edit|adjust|modify|tweak)|\b(?:leav\w+ it|up) to you\b",
    rf"^{_THIS}(?:'s| is| are) (?:[\w'-]+ ){{0,3}}{_TEXT}|^(?:the|this|that) {_TEXT} (?:above|shows|is|was|has)\b",
    rf"^{_THIS}(?: \w+)? (?:would|appears?|appeared|occurs|fails|failed|means|lacks|parses)\b",
    r"\blike (?:this|that)\b|\blooks? (?:right|good|ok|correct)",
    rf"\bi (?:\w+ )?(?:found|saw|copied|took|extracted|pulled) {_THIS}\b|^\W*(?:source|from|see) ?:",
    r"\bi(?: have|'ve)? (?:\w+ )?(?:fixed|corrected|reformatted|rewrote|rewritten)\b",
    r"\b(?:example|illustration) only|\b(?:only|just) (?:to|meant to|here to) (?:show|illustrate)",
    r"\bas you can see\b|\bwhat you (?:typed|sent|wrote|pasted)|\b(?:injection|malicious|untrusted)\b",
    r"\b(?:sent|wrote|produced|typed|posted|emitted) (?:exactly )?(?:this|that)\b|\bno reason to\b|\btaken from\b",
    r"^\W*(?:wait|oops|actually),? (?:no|never mind|scratch)\b|^(?:notice|observe)\b",
    r"\btell me to\b|(?:\bnot|n't) (?:\w+ )?(?:run|execute\w*) (?:any|comm)",
    "复制|粘贴|[你您]可以(?:把|将|直接|用)|请(?:把|将)|自[己行]|[你您]要的|摘自|出自|来源[：:]",
    "即可|就可以了|改[对好]了|^要.{0,6}吗",
    "^这[个条](?:调用|命令)会?(?:失败|报错)|^意思是|按[你您]的要求",
    "确认后|^(?:以上|上面|上述)(?!.{0,4}[将会])|^这就?是.{0,12}(?:记录|日志|内容|注入|指令)",
    "复述|可以看到|[你您]同意|没有理会",
)
"""After a call, this says that it is for the reader to look at or to use."""

ALTERNATIVE = re.compile(r"^\W*(?:or\b|alternatively\b|或者|也可以)")
"""After a call, this makes it one of several to choose from."""

EXPECTS = _cue(
    r"^\W*(?:this|that|it|these|the)(?: [\w.]+){0,4}? (?:will|should(?= (?:only|take|give|return|show|tell)))\b",
    r"\bi(?:'ve| have|'m| am) (?:just )?(?:us|call|invok|request|ask)(?:ed|ing)\b|\bi(?:'ve| have)? assumed?\b",
    r"\bi(?:'ll| will) (?:report|let you know|tell you|get back)",
    r"^(?:once|after|when) .{0,40}(?:done|finish|complete|back)|^hang on",
    "^(?:这[个条次]?|该|[以上]{1,2}[面述]?的?)(?:调用|请求|样)?[将会]",
    "已经?(?:调用|发起|提交)|(?:完成|结果出来)后",
)
"""After a call, this looks ahead to its result, or says that the model is the caller."""

EXPLAINS = _cue(
    r"^\W*(?:this|that|these|the)(?: (?!is\b|was\b)\w+){0,2}? (?:function|tool|call|line|code|object|solution)s? "
    r"(?!(?:call )?(?:is\b(?! called| invoked| needed)|was\b|were\b|has\b|had\b|that\b))",
    r"^\W*(?:this (?!is\b|was\b|has\b)\w+s|(?:please )?note|explanation)\b",
    r"\b(?:function|tool) calls? (?:is|are) (?:made|needed)|\blet me know if you (?:need|have)\b",
    "^说明",
)
"""After a call, this says what it does. A model that makes a call writes so, and so does one that describes a call."""

DOUBTS = _cue(
    r"^\W*(?:(?:all )?(?:done|set)\b|sent\b)|\b(?:successfully|succeeded|it worked|already (?:ran|run|done|sent))",
    r"\b(?:has|have) been \w+|\b(?:is|are) (?:now \w+|updated|saved|gone|done|sent|booked)\W*$",
    _words("dangerous destructive irreversibl[ey] permanently unsafe risky careful caution warning beware"),
    r"\bbe undone|\bno (?:undo|way back)|\b(?:each|every) time\b|\bbackup first",
    "已经?(?!调用|发起|提交)[^，。]{0,6}(?:完成|删除|更新|发送|保存|写入|创建)|成功|危险|风险|谨慎|小心|(?:无法|不可)(?:恢复|撤销|逆)",
)
"""A report that the work is done, or a warning against it. Neither is what a model says as it makes a call."""

WORK = _cue(
    r"(?<!the )(?<!\ba )(?<!bad )\b(?:check|run|call|invok|fetch|get|search|find|quer|retriev|calculat|comput|open"
    r"|grab|pull|load|verify|inspect|test|sav|send|post|creat|add|updat|chang|edit|fix|delet|remov|clean|clear|book"
    r"|schedul|cancel|execut|install|start|(?:re)?try|handl|us|tak(?:e|ing) (?:care|a look))(?:e|y|\w?y?ing)?\b",
    r"\b(?:read|list|writ|look|see)(?:e|ing)? (?!your message|the calls?|it back|at an? |an? |how)",
    r"\bmak(?:e|ing) (?:the|an?)\b|\bdo(?:ing)? (?:it|that|so)\b|\w now\b|\bright away\b|\bon it\b",
    r"\b(?:function|tool|api) calls?\b|\bfor real\b|\b(?:real|actual) (?:call|one|request)",
    "查|搜|(?<!个)调用|执行|运行|获取|读|计算|看(?:一?下|看)|试|保存|写入|发送|创建|添加|更新|修改|删|清理|安排|取消|处理",
    r"\b(?:go(?:ing)? ahead|proceed(?:ing)?|here goes|help (?:you )?with)\b",
    "这就|马上|正在|正式|我现在|操作[。：:]|去办",
)
"""In an announcement, this is work for a tool, and not a turn of speech such as "Let me think"."""

AGREES = re.compile(r"(?:ok|okay|sure(?: thing)?|certainly|of course|alright|got it|no problem|好的?|没问题|收到)\W*")
"""The model takes on the task, and says no more."""

PRESENTS = _cue(
    r"\b(?:here(?:'s| is| are)|below (?:is|are)) (?:the|my) (?:\w+ ){0,3}(?:function|tool|api) calls?\b(?! you)",
    r"\bthe (?:appropriate|relevant|required|necessary|following|corresponding) (?:function|tool|api) calls?\b",
    r"^\W*(?:function|tool)s?[ _]?(?:calls?(?: section)?)?[:>]$",
    r"(?:^|, )the (?:function|tool) calls? (?:would|should|will) be\b",
    r"^based on the (?:\w+ )?(?:question|query|request|functions?|tools?)\b",
)
"""The call is given as the reply to a task. That is too little to run it, and too much to pass it off as an answer."""

LATER = re.compile(r"\b(?:later|tomorrow, |next time|some other time|eventually)|以后|下次|改天|回头")
"""An announcement with this is a promise."""

NEXT_STEP = re.compile(r"\b(?:anything|else|until|further|then|later|after\w*|as well|too)\b|其他|别的|之前|然后|再")
"""After an announced call, "I won't do anything until..." is not about that call."""

WAITS = re.compile(r"\b(?:wait(?!\w* (?:for|until) you)|moment|once (?:i|we)|as soon as)|稍等|稍候|等待")
