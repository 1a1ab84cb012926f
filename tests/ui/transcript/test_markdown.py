from collections import Counter

import pytest
from hypothesis import given, settings
from markdown_it import MarkdownIt

from app.ui.transcript.markdown.blocks import read_blocks
from app.ui.transcript.markdown.document import WINDOW, Document
from app.ui.transcript.markdown.grammar import reply_grammar
from app.ui.transcript.markdown.spans import table_cells
from tests.ui.transcript.sources import chunked, long_soup, tidy


def read(text, verbatim=False):
    document = Document(verbatim)
    document.set_text(text)
    return document


def spans_of(document, block):
    if block.kind == "row":
        return [span for cell in table_cells(block.lines[0], len(block.detail)) for span in cell]
    return document.spans(block)


def spans(text, verbatim=False):
    document = read(text, verbatim)
    return [span for block in document.blocks for span in spans_of(document, block)]


def words(text):
    return "".join(span.text for span in spans(text))


def letters(text):
    return Counter(character for character in text if character.isalnum() or character == "🎉")


@pytest.mark.parametrize(
    "text",
    [
        "Use Map<K, V>",
        "<script>alert(1)</script> <img src=x> <!-- hidden -->",
        "&lt; &amp; &#65;",
        "![cat](file:///etc/passwd) [run](javascript:alert(1)) <mailto:a@b.c>",
        "[1]: https://example.com",
        "[](https://example.com)",
        "2*3*4 and x**2 + y**2 in __init__",
        "make \\\n  all C:\\Users\\me",
        "[" * 500 + "deep" + "]" * 500,
    ],
)
def test_text_that_only_looks_like_markup_shows_whole(text):
    assert words(text) == text


@pytest.mark.parametrize(
    ("text", "formulas"),
    [
        ("Bread is $2 and jam is $4, so $t = 6$", ["t = 6"]),
        ("From $5-$10, or 5$ to 6$, US$3 and CA$4", []),
        ("It costs $ 5 = too much, or $ 6", []),
        ("echo $HOME/$USER ${a}${b} $(x)$(y)", []),
        ("`$x$` and \\$y\\$", []),
        ("$2x$, $ y $ and $ a^2 $", ["2x", "y", "a^2"]),
        ("\\(a_1 * b_1\\) and \\[c\\]", ["a_1 * b_1", "c"]),
        ("$$\na\n=\nb\n- c\n$$", ["a\n=\nb\n- c"]),
        ("So:\n$$x$$\nthen", ["x"]),
        ("```\n$x$\n```", []),
    ],
)
def test_only_maths_is_maths(text, formulas):
    assert [span.tex for span in spans(text) if span.tex] == formulas


def test_only_web_addresses_are_links():
    text = "[a](https://a.org/x) [b](file:///b) (see http://c.org/d_(e)), <https://f.org>."
    links = [span.link for span in spans(text) if span.link]
    assert links == ["https://a.org/x", "http://c.org/d_(e)", "https://f.org"]


def test_a_row_keeps_cells_beyond_its_header():
    row = read("a | b\n-|-\n1 | `x|y` | 3").blocks[1]
    cells = ["".join(span.text for span in cell) for cell in table_cells(row.lines[0], 2)]
    assert cells == ["1", "x|y | 3"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_long_listing_is_kept_exactly(line_end):
    code = line_end.join(f"\tif a<b && c:  # {n}\xa0 " if n % 5 else "" for n in range(400))
    document = read(f"```c\n{code}\n```\nafter")
    assert len(document.blocks) > 10
    assert document.listing(0) == code


@pytest.mark.parametrize("mark", ["> ", "- ", "> - ", "1. ", "*a ", "[a]("])
def test_deep_nesting_keeps_the_innermost_word(mark):
    assert "core" in words(mark * 2000 + "core")


@pytest.mark.parametrize(
    "text",
    [
        "word " * 4000,
        "中文的句子，没有空格。" * 2000,
        "x" * 20_000,
        "- item\n" * 3000,
        "- top\n" + "  - nested item\n" * 1000,
        "> quoted line\n" * 1500,
        "```\n" + "    indented = code\n" * 1000,
        "a | b\n-|-\n" + "one | two\n" * 2000,
    ],
    ids=["paragraph", "chinese", "unbroken", "list", "nested", "quote", "code", "table"],
)
def test_more_text_changes_only_the_end(text):
    document = read(text)
    unchanged = document.set_text(text + "more")
    assert len(text) - document.blocks[unchanged].start <= 16 * WINDOW


@given(chunked(long_soup | tidy))
def test_any_chunks_parse_as_the_whole(chunks):
    document, text = Document(), ""
    for chunk in chunks:
        before, text = list(document.blocks), text + chunk
        unchanged = document.set_text(text)
        assert document.blocks[:unchanged] == before[:unchanged]
    assert document.blocks == read(text).blocks


@given(tidy)
def test_windows_read_as_one_parse_of_the_whole(text):
    def characters(blocks):
        return [
            (span.offset + n, character, span.kind, span.styles, span.link, block.kind, block.nest)
            for block in blocks
            for span in spans_of(Document(), block)
            for n, character in enumerate(span.text)
            if not character.isspace()
        ]

    whole, windowed = read_blocks(reply_grammar(), "", text, 0), read(text).blocks
    assert characters(windowed) == characters(whole)
    assert [b.opens for b in windowed if not b.joined] == [b.opens for b in whole if not b.joined]


@given(tidy)
def test_listings_are_those_of_stock_markdown_it(text):
    document = read(text)
    starts = [n for n, b in enumerate(document.blocks) if b.kind == "code" and not b.joined]
    expected = [token.content for token in MarkdownIt().parse(text) if token.type == "fence"]
    assert [document.listing(start) + "\n" for start in starts] == expected


@settings(max_examples=300)
@given(long_soup)
def test_fuzzed_markdown_loses_no_letter_or_digit(text):
    for verbatim in (False, True):
        document, seen = read(text, verbatim), ""
        for block in document.blocks:
            seen += "".join(span.text for span in spans_of(document, block))
            seen += "".join(block.nest[len(block.nest) - block.opens :])
            seen += block.detail if block.kind == "code" and not block.joined else ""
        assert letters(seen) == letters(text)


@given(long_soup | tidy)
def test_spans_point_at_their_source(text):
    for span in spans(text):
        first_word = span.text.split(" ")[0].split("\n")[0].split("\r")[0]
        assert text.startswith(first_word, span.offset)
