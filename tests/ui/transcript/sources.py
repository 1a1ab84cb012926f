"""Markdown to test with: replies that once failed, tidy documents, and heaps of markup."""

from pathlib import Path

from hypothesis import strategies as st

CASES = {
    file.stem: file.read_text(encoding="utf-8")
    for file in sorted(Path(__file__).with_name("cases").glob("*.md"))
}

PIECES = [
    *("\n", "\n", "\n\n", " ", "  ", "    ", "\t", "\r\n", "- ", "* ", "> ", "# ", "1. ", "12) "),
    *("```", "```\n", "~~~", "`", "``", "*", "**", "_", "__", "~~", "---", "===", "|", "|-|-|\n"),
    *("[", "]", "(", ")", "![", "<", ">", "<b>", "&", "\\", "$", "$$", "\\[", "\\]", "\\("),
    *("word", "Map", "K", "é", "你好", "🎉", "שלום", "\x00", "\u2028", "\xa0", "lorem ipsum " * 9),
]
soup = st.lists(st.sampled_from(PIECES), max_size=120).map("".join)
long_soup = st.tuples(soup, soup, st.integers(1, 6)).map(lambda t: t[0] + t[1] * t[2])

# Markup whose letters are not all shown, and whole or cut-off cases.
_MORE_PIECES = [
    *("&amp;", "&#x1F389;", "<br>", "- [x] ", "1. [ ] ", "```md\n", "```sh\n", '"""', "C:\\a\\"),
    *("[a b][g]", "[1]", "\n[g]: https://a.org/x\n", "\n[1]: https://b.org", "\\|", "。", "مرحبا "),
    *("$x^2$", "$$\\text{速度}$$", "\\begin{align}", "\\end{align}", "\\boxed{", "}", "a|b\n-|-\n"),
]
_cut_off_cases = st.sampled_from([*CASES.values()]).flatmap(
    lambda text: st.integers(0, len(text)).map(lambda end: text[:end])
)
medley = st.lists(
    st.sampled_from(PIECES)
    | st.sampled_from(_MORE_PIECES)
    | st.sampled_from([*CASES.values()])
    | _cut_off_cases,
    min_size=3,
    max_size=25,
).map("".join)

_words = st.sampled_from(
    [
        *("plain words here", "**bold text**", "*slanted*", "`a_b | c`", "[site](https://a.org)"),
        *(
            "这叫做**“慢炖”**的做法。",
            "is**42 or so**",
            "$a | b$",
            "\\boxed{a + b}",
            "C:\\My Files\\.x",
        ),
    ]
)
_line = st.lists(_words, min_size=1, max_size=5).map(" ".join)
_paragraph = st.tuples(_line, st.sampled_from([1, 1, 2, 25]), st.sampled_from(" \n")).map(
    lambda t: t[2].join([t[0]] * t[1])
)
_code = st.sampled_from([1, 3, 40]).map(
    lambda n: "```py\n" + "def f(x):\n    return x * 2  # <twice>\n\n" * n + "```"
)
_table = st.sampled_from([1, 30]).map(lambda n: "| a | b |\n|---|--:|" + "\n| one | **two** |" * n)
_formula = st.sampled_from([1, 40]).map(
    lambda n: "\\begin{align}\n" + "a &= b \\\\\n- c\n" * n + "\\end{align}"
)
_leaf = _paragraph | _code | _table | _formula | _line.map("## {}".format)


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
