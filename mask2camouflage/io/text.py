"""Users' text, made safe to show."""

import html
import re
import unicodedata

# An underscore inside a word stresses nothing.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
# Control characters, the marks that turn text round, and halves of characters.
_UNPRINTABLE = ("Cc", "Cs")
_DIRECTION_MARKS = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")


def one_line(text: object) -> str:
    """A file's text may come from anyone, and must not steer a terminal or start a line."""
    return "".join(
        "\ufffd"
        if unicodedata.category(x) in _UNPRINTABLE
        or unicodedata.bidirectional(x) in _DIRECTION_MARKS
        else x
        for x in " ".join(str(text).split())
    )


def markdown_text(text: str) -> str:
    """Markdown that shows `text` as it is, in the midst of a line."""
    return html.escape(_MARKDOWN_SPECIAL.sub(r"\\\g<0>", one_line(text)), quote=False)
