"""markdown-it, set up for chat: with maths, without HTML or images, and dropping no text."""

import re
from functools import cache

from markdown_it import MarkdownIt

from app.ui.transcript.markdown import block_rules, inline_rules

NESTING_LIMIT = block_rules.DEEPEST_LEVEL + 10

_WEB_ADDRESS = re.compile(r"https?://[^\s/]", re.IGNORECASE)
# The blocks that a rule's first line can end.
_ENDS_ANY = ["paragraph", "blockquote", "list"]
_ENDS_A_PARAGRAPH = ["paragraph"]


def is_web_address(address: str) -> bool:
    return bool(_WEB_ADDRESS.match(address))


class _ChatMarkdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """A link to anything but the web stays text."""
        return is_web_address(url)


@cache
def reply_grammar() -> MarkdownIt:
    grammar = _ChatMarkdown("js-default", {"maxNesting": NESTING_LIMIT})
    grammar.disable(["image", "newline", "html_block"])
    blocks, inline = grammar.block.ruler, grammar.inline.ruler
    blocks.before("table", "too_deep", block_rules.too_deep)
    blocks.before("table", "maths", block_rules.display_maths, {"alt": _ENDS_A_PARAGRAPH})
    blocks.at("table", block_rules.table, {"alt": _ENDS_A_PARAGRAPH})
    blocks.at("fence", block_rules.fence, {"alt": _ENDS_ANY})
    blocks.at("reference", block_rules.definition, {"alt": _ENDS_A_PARAGRAPH})
    inline.before("escape", "maths", inline_rules.maths)
    inline.before("escape", "backslash", inline_rules.backslash)
    inline.disable(["emphasis", "strikethrough"])  # `delimiters` calls them
    inline.before("link", "delimiters", inline_rules.delimiters)
    inline.before("link", "citation", inline_rules.citation)
    inline.at("link", inline_rules.link)
    inline.at("html_inline", inline_rules.line_break)
    inline.at("entity", inline_rules.entity)
    return grammar


@cache
def prompt_grammar() -> MarkdownIt:
    """What users type is shown as typed, apart from fenced code."""
    grammar = MarkdownIt("zero").enable("fence")
    grammar.block.ruler.at("fence", block_rules.fence, {"alt": _ENDS_ANY})
    return grammar
