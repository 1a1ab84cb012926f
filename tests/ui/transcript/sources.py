"""Generated Markdown: tidy documents, and heaps of markup."""

from hypothesis import strategies as st

PIECES = [
    *("\n", "\n", "\n\n", " ", "  ", "    ", "\t", "\r\n", "- ", "* ", "> ", "# ", "1. ", "12) "),
    *("```", "```\n", "~~~", "`", "``", "*", "**", "_", "__", "~~", "---", "===", "|", "|-|-|\n"),
    *("[", "]", "(", ")", "![", "<", ">", "<b>", "&amp;", "\\", "$", "$$", "\\[", "\\]", "\\("),
    *("word", "Map", "K", "é", "你好", "🎉", "שלום", "\x00", "\u2028", "\xa0", "lorem ipsum " * 9),
]
soup = st.lists(st.sampled_from(PIECES), max_size=120).map("".join)
long_soup = st.tuples(soup, soup, st.integers(1, 6)).map(lambda t: t[0] + t[1] * t[2])

_words = st.sampled_from(
    ["plain words here", "**bold text**", "*slanted*", "`a_b | c`", "[site](https://example.com)"]
)
_line = st.lists(_words, min_size=1, max_size=5).map(" ".join)
_paragraph = st.tuples(_line, st.sampled_from([1, 1, 2, 25]), st.sampled_from(" \n")).map(
    lambda t: t[2].join([t[0]] * t[1])
)
_code = st.sampled_from([1, 3, 40]).map(
    lambda n: "```py\n" + "def f(x):\n    return x * 2  # <twice>\n\n" * n + "```"
)
_table = st.sampled_from([1, 30]).map(lambda n: "| a | b |\n|---|--:|" + "\n| one | **two** |" * n)
_leaf = _paragraph | _code | _table | _line.map("## {}".format)


def _inside(first, rest):
    return lambda blocks: first + "\n\n".join(blocks).replace("\n", "\n" + rest)


def _container(blocks):
    children = st.lists(blocks, min_size=1, max_size=3)
    marks = [("- ", "  "), ("10. ", "    "), ("> ", "> ")]
    return st.one_of([children.map(_inside(*mark)) for mark in marks])


tidy = st.lists(st.recursive(_leaf, _container, max_leaves=6), max_size=5).map("\n\n".join)


@st.composite
def chunked(draw, texts):
    text = draw(texts)
    cuts = sorted(draw(st.lists(st.integers(0, len(text)), max_size=25)))
    return [text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)]
