from ferrule import ToolError, tool


@tool
def greet(text: str, times: int = 1) -> str:
    """Repeat a text. Replace this with what the tool does and when to use it: the model reads it.

    Args:
        text: What to repeat.
        times: How often.
    """
    if times < 1:
        raise ToolError("times must be 1 or more.")
    return " ".join([text] * times)
