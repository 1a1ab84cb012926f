from collections import Counter

import pytest
from hypothesis import given, settings
from markdown_it import MarkdownIt

from app.ui.transcript.markdown.blocks import read_blocks
from app.ui.transcript.markdown.document import WINDOW, Document
from app.ui.transcript.markdown.grammar import reply_grammar
from tests.ui.transcript.helpers import (
    cells,
    formulas,
    links,
    listings,
    read,
    spans,
    spans_of,
    styled,
    words,
)
from tests.ui.transcript.sources import chunked, long_soup, medley, tidy


def letters(text):
    return Counter(character for character in text if character.isalnum() or character == "🎉")


@pytest.mark.parametrize(
    "text",
    [
        "Use Map<K, V>",
        "<script>alert(1)</script> <img src=x> <!-- hidden -->",
        "AT&T, &nosuch; and a<br>b",
        "[x] done, [a][b] and [^1]",
        "![cat](file:///etc/passwd) [run](javascript:alert(1)) <mailto:a@b.c>",
        "[1]: https://example.com",
        "[](https://example.com)",
        "2*3*4 and x**2 + y**2 in __init__",
        "x**n + y**n, 2**-1, f(**a) and g(**b), 2**(n) - 3**(m)",
        "src/**/*.py",
        "价格*（1+税率）*数量，他是____，我是____。1~3天或5~7天",
        "__name__ == '__main__', __all__, __post_init__, __custom__(), obj.__thing__, __FILE__",
        r"C:\Users\pat\.ssh\_old\[1] and D:\$Recycle.Bin\#2\ or C:\*.txt and D:\*.log",
        r".\.venv\Scripts, ..\..\_build, %APPDATA%\.minecraft, ~\.aws, (in src\app\)",
        r"\\server\c$\_x, \\?\C:\a, \\192.168.0.1\.b, HKLM\Software\*, a\__pycache__\b",
        r"C:\Program Files (x86)\_tools\.bin, 路径C:\用户\.配置，^\d+\.\d+",
        r"\begin{itemize} a \end{itemize}",
        "make \\\n  all C:\\Users\\me",
        "[" * 500 + "deep" + "]" * 500,
    ],
)
def test_text_that_only_looks_like_markup_shows_whole(text):
    assert words(text) == text


@pytest.mark.parametrize(
    ("text", "found"),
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
        ("价格是$5或者用$符号，速度$v_初=3$。", ["v_初=3"]),
        ("Then:\n\\[\na\n=\nb\n- c\n\\]\nso", ["a\n=\nb\n- c"]),
        ("Then $$\n\\begin{cases}\na\n\\end{cases}\n$$", ["\\begin{cases}\na\n\\end{cases}"]),
        (
            "1. So\n   \\begin{gather}\n   + a\n   \\end{gather}",
            ["\\begin{gather}\n+ a\n\\end{gather}"],
        ),
        (r"**\boxed{\frac{1}{\{2\}}}** or `\boxed{1}` or \boxed{", [r"\boxed{\frac{1}{\{2\}}}"]),
        (
            r"\[a \\[2pt] b\] $$\$5 \text{ if $\frac{a}{b}$}$$",
            [r"a \\[2pt] b", r"\$5 \text{ if $\frac{a}{b}$}"],
        ),
        ("$$" + "x+" * 1400 + "y$$", ["x+" * 1400 + "y"]),
        ("$$" + "x+" * 1600 + "y$$", []),
    ],
    ids=lambda value: str(value)[:30],
)
def test_only_maths_is_maths(text, found):
    assert formulas(text) == found


@pytest.mark.parametrize(
    ("text", "style", "marked"),
    [
        ("**注意：**请先备份，**（可选）**再运行。", "strong", ["注意：", "（可选）"]),
        ("使用**`pip`**安装**Python（3.11）**即可", "strong", ["pip", "Python（3.11）"]),
        ("增长了**50%**，达到**$30**左右", "strong", ["50%", "$30"]),
        (
            "**步骤1:**Open，**《红楼梦》**、**“三国”**等",
            "strong",
            ["步骤1:", "《红楼梦》", "“三国”"],
        ),
        ("これは***「重要」***です。*『本』*を読む", "em", ["「重要」", "『本』"]),
        (
            '**"파이썬"**은 **100%**를 __지원(예)__합니다',
            "strong",
            ['"파이썬"', "100%", "지원(예)"],
        ),
        ("价格~~（旧）~~已更新", "s", ["（旧）"]),
        ("详见**[文档](https://a.org)**的说明", "strong", ["文档"]),
        (
            '**Answer:**42 or option**(b)** is**"it"**, **Total**7.',
            "strong",
            ["Answer:", "(b)", '"it"', "Total"],
        ),
        ("**x**2 + y**2 = 1** and x**2 is **big**", "strong", ["x**2 + y**2 = 1", "big"]),
        ("un**believ**able, do __not__ touch __init__", "strong", ["believ", "not"]),
        (r"**C:\Users\** and *D:\.x*", "strong", ["C:\\Users\\"]),
    ],
)
def test_marked_text_is_styled(text, style, marked):
    assert styled(text, style) == marked


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("&lt;b&gt; &amp;amp; &#65;&#x42; &rarr; `&lt;` &#0;", "<b> &amp; AB → &lt; \ufffd"),
        ("&ast;not slanted&ast;", "*not slanted*"),
        (r"\*a\* snake\_case 1\. \# \$5 a\\b", r"*a* snake_case 1. # $5 a\b"),
        (r"C:\\Users\\my\_file \\\\nas\\share", r"C:\Users\my_file \\nas\share"),
        (r"In C:\temp, use my\_file", r"In C:\temp, use my_file"),
    ],
)
def test_entities_and_escapes_are_decoded(text, shown):
    assert words(text) == shown


def test_reference_links_find_their_definitions_however_far_away():
    text = "[The Guide][G], [faq][], [news] and [1][2], not [x][file] or [y][none].\n\n"
    text += "filler words\n\n" * 100
    text += "Sources:\n[1]: https://a.org/1\n[2]: <https://a.org/2> 'Two'\n[g]: https://a.org/g\n"
    text += "[faq]: https://a.org/f?a&amp;b\n[news]: https://a.org/n\n[file]: file:///etc/passwd"
    assert links(text)[:5] == [
        ("The Guide", "https://a.org/g"),
        ("faq", "https://a.org/f?a&b"),
        ("news", "https://a.org/n"),
        ("[1]", "https://a.org/1"),
        ("[2]", "https://a.org/2"),
    ]
    assert "not [x][file] or [y][none]." in words(text)
    assert "[1]: https://a.org/1" in words(text)
    assert "[g]:" not in words(text)


def test_a_long_paragraph_is_not_cut_inside_a_reference_link():
    text = "see [the long user guide][g] " * 100 + "\n\n[g]: https://a.org"
    assert links(text) == [("the long user guide", "https://a.org")] * 100


def test_a_bare_address_keeps_its_ampersands():
    address = "https://a.org/?a=1&amp;b=2&copy;x"
    assert links(address) == [(address, address)]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (r"| $P(A | B)$ | \(|x|\) | $$\left|y\right|$$ |", ["P(A | B)", "|x|", r"\left|y\right|"]),
        (r"|$|x|$|`a || b`|``c | ` d``|", ["|x|", "a || b", "c | ` d"]),
        (r"| `\|` | `a \|\| b` | x \| y |", ["|", "a || b", "x | y"]),
        (r"| $\|x\|_2$ | $\|v\| |a|$ | $P(a\|b)$ |", [r"\|x\|_2", r"\|v\| |a|", "P(a|b)"]),
        ("| $5 | $10 | 3$ |", ["$5", "$10", "3$"]),
        ("| $$ | cheap | $$ |", ["$$", "cheap", "$$"]),
        ("| ` | a backtick | ` |", ["`", "a backtick", "`"]),
        ("| a<BR />b | `<br>` | <b>c</b> |", ["a\nb", "<br>", "<b>c</b>"]),
    ],
)
@pytest.mark.parametrize("marks", ["", "> "])
def test_only_bars_between_cells_part_them(row, expected, marks):
    assert cells(f"{marks}{row}\n{marks}|-|:-:|-|\n{marks}{row}") == [expected, expected]


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("md", "# A\n```python\nx = 1\n```\ntext\n```json\n{}\n```"),
        ("markdown", "Run:\n```\nmake\n```\n\n## Test\n```\nmake test\n```\nOr\n\n```\nx\n```"),
        ("markdown", "```markdown\n```sh\nls\n```\n```"),
        ("markdown", "1. Install\n   ```sh\n   make\n   ```"),
        ("markdown", "# Title\n## Subtitle"),
        ("", "Answer like this:\n```json\n{}\n```"),
        ("python", 'PROMPT = """\n' + "Reply so.\n" * 500 + '```json\n{}\n```\n"""'),
        ("bash", "cat > README.md <<'EOF'\n" + "Use it.\n" * 90 + "```sh\nmake\n```\nEOF"),
        ("python", "x = 1\n```bash\nthe fence above was never closed"),
        ("markdown", "```sh\n" + "make it\n" * 200 + "```\n\n```\n" + "make it\n" * 200 + "```"),
        ("markdown", "".join(f"\n## Step {'x' * n}\n```\nrun\n```\n" for n in range(60)) + "End"),
    ],
    ids=lambda value: value[:12],
)
@pytest.mark.parametrize(("first", "rest"), [("", ""), ("> ", "> "), ("- ", "  ")])
def test_a_listing_holds_the_fences_inside_it(language, code, first, rest):
    text = first + f"```{language}\n{code}\n```\nAfter".replace("\n", "\n" + rest)
    assert listings(text) == [code]
    assert (read(text).blocks[-1].kind, read(text).blocks[-1].text) == ("paragraph", "After")


def test_check_boxes_begin_list_items():
    text = "* [X] a\n  + [ ] b\n\n1. [ ] c\n2. [x](https://a.org)\n\n> [x] d\n\n- [ ] " + "e " * 400
    found = [(block.nest, block.text[:3]) for block in read(text).blocks]
    assert found[:5] == [
        (("[x]",), "a"),
        (("•", "[ ]"), "b"),
        (("1.", "[ ]"), "c"),
        (("2.",), "[x]"),
        ((">",), "[x]"),
    ]
    assert found[5:] == [(("[ ]",), "e e")] * 2


def test_only_web_addresses_are_links():
    text = "[a](https://a.org/x) [b](file:///b) (see http://c.org/d_(e)), <https://f.org>."
    assert [link for _, link in links(text)] == [
        "https://a.org/x",
        "http://c.org/d_(e)",
        "https://f.org",
    ]


def test_a_row_keeps_cells_beyond_its_header():
    assert cells("a | b\n-|-\n1 | `x|y` | 3")[1] == ["1", "x|y | 3"]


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


@given(chunked(long_soup | tidy | medley))
def test_any_chunks_parse_as_the_whole(chunks):
    document, text = Document(), ""
    for chunk in chunks:
        before, text = list(document.blocks), text + chunk
        unchanged = document.set_text(text)
        assert document.blocks[:unchanged] == before[:unchanged]
    assert (document.blocks, document.references) == (read(text).blocks, read(text).references)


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
    expected = [token.content for token in MarkdownIt().parse(text) if token.type == "fence"]
    assert [listing + "\n" for listing in listings(text)] == expected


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


@given(long_soup | tidy | medley)
def test_spans_point_at_their_source(text):
    for span in spans(text):
        first_word = span.text.split(" ")[0].split("\n")[0].split("\r")[0]
        assert text.startswith((first_word, "&"), span.offset)
