"""What the reports in Markdown share."""

import re


def code_block(*lines: str, language: str = "text") -> str:
    """Put text in a code block that the text cannot close."""
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
