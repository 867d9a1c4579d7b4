"""DeepSeek V3.2 and later, GigaChat 3.5: `invoke-xml` with `｜DSML｜` in every tag."""

from ferrule.dialects.dialect import Dialect, Form
from ferrule.dialects.families import invoke_xml

DIALECT = Dialect(
    name="dsml",
    wrappers=("<｜DSML｜function_calls>", "<｜DSML｜tool_calls>", "<｜DSML｜calls>"),
    closers=("</｜DSML｜function_calls>", "</｜DSML｜tool_calls>", "</｜DSML｜calls>"),
    forms=(Form(rf"(?=<[|｜]){invoke_xml.TAGS.call}", invoke_xml.TAGS.read, start=r"<[|｜]{1,2} ?[A-Z]{4} ?[|｜]"),),
)
