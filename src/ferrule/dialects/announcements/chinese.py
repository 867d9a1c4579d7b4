"""An announcement in one Chinese sentence."""

import re

from ferrule.dialects.announcements.words import any_of

_LOOKS = any_of("""检?查 搜 检索 读 看 找 获取 计算 算一?下 核[对实] 确认 验证 分析 打开 列出 运行 执行 调[用取]
测试 试 跑 统计 浏览 抓取 了解一下""")
_CHANGES = any_of("""创建 新建 建 写 修?改 更[改换] 修复 更新 删 移 添加 加 保存 存 发 取消 退 提交 下单
预[订约定] 订 标记 打上?.{0,6}标签 设置 安装 部署 下载 上传 导[入出] 生成 转[换账接发] 复制 重[启命置] 启动 关闭
处理 办理 操作 安排 通知 替换 合并 清[理除空] 编[辑译] 备份 同步 推送 支付 整理 翻译 绘制 连接 拉取 提取 解[压析]
归档 定位 配置 回滚 [使利]?用.{0,24}(?:工具|函数|命令|接口)""")
_NOW = "现在|这就|马上|立即|立刻|正在|接下来|下面|首先|先"
_INTENT = re.compile(
    rf"(?:^|[，,；;] ?)(?:那么?|所以|因此)?(?P<lead>(?:(?:{_NOW})，?)*(?:让我们?|我们?)?"
    rf"(?:{_NOW}|这边|打算|来|去|将|会|就|要|再|还|需要|得|准备|开始|继续|重新|尝试|直接|快速|[帮为给替][您你])*)"
    rf"(?:[把将对给为在从向通根用][^，,。]{{0,30}}?)?(?:(?P<look>{_LOOKS})|{_CHANGES})"
)
_OWN = re.compile("我.|让我|正在|这就|.[帮为给替][您你]|^(?:马上|(?:现在|下面)[来开])")
"""With no sign that the model is the subject, "先检查电源" is advice to the user."""
_PUT_OFF = re.compile(
    "以后|今后|(?<!然)后[，,我再会就]|下次|稍后(?![。！]|$)|明天[再我]|每次|一旦|等[您你到]|才能|始终|一直|都会|只会"
    "|尽快|已经?[为帮]|完[成毕]了|即可"
    r"|(?<![是要对能会在])不(?!同)|(?<!有)没|[：:] ?\S|=|[您你](?:可以|需要|应该)|[过到好完]了"
)
"""A condition, a later time, a denial, a report, or the answer itself in the same sentence."""
_GOES_ON = re.compile("$|然后|再|并|接着|以便?|看|确[认保]|了解|找|获取|同时|请?稍|请耐心|马上|为[您你]|帮[您你]")
"""How a further clause begins if it is still about the action, and not its result."""


def announces(sentence: str, stands_alone: bool) -> bool:
    found = next((one for one in _INTENT.finditer(sentence) if _is_own(one)), None)
    if not found or re.search("(?<![然最])后|时[，,]|一旦", sentence[: found.end("lead")]):
        return False
    lead, (clause, *later) = found["lead"], re.split("[，,；;] ?", sentence[found.end() :].rstrip("。！."))
    if _PUT_OFF.search(sentence, found.start()) or re.search("[了的]$|的是|^[了过得]|^[^您你]?的", clause):
        return False
    if (found["look"] and clause.startswith(("到", "出"))) or not all(map(_GOES_ON.match, later)):
        return False
    if re.search(f"{_NOW}|让我|来", lead):
        return True
    if lead.endswith("会"):  # mostly a promise
        return stands_alone and "工具" in sentence
    return "我们" not in lead and (stands_alone or bool(found["look"]))


def _is_own(intent: re.Match[str]) -> bool:
    """A bare "我" may begin an opinion, as in "我看可以", unless "一下" makes the verb a deed."""
    is_brief_deed = intent["lead"] == "我" and intent.string.startswith("一下", intent.end())
    return is_brief_deed or bool(_OWN.search(intent["lead"]))
