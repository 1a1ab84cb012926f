import pytest

from app.chats import limits
from app.chats.attachments.reading import convert
from app.errors import UserError
from tests.chats.attachments.samples import FILES, line, pdf, sample, stream

PICTURE = "BI /W 1 /H 1 /BPC 8 /CS /G ID x EI "


def read(*pages, **options):
    return convert("no suffix", pdf(*pages, **options))


def table(*rows, columns=(20, 120, 220, 320)):
    return "".join(
        line(text, x, 700 - 14 * number)
        for number, row in enumerate(rows)
        for x, text in zip(columns, row, strict=False)
        if text
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("maths-font.pdf", "x∈A"),
        ("no-password-aes.pdf", "The boiler service is due in March."),
        ("filled-form.pdf", "Allotment application\nPlot number:\nPlot number (plot): B-17"),
        (
            "table-empty-cells.pdf",
            "| Item | Paid in | Paid out |\n| --- | --- | --- |\n"
            "| Rent |  | 700 |\n| Wages | 900 |  |",
        ),
    ],
)
def test_the_text(name, text):
    attachment = sample(name)
    assert (attachment.text, attachment.notices, attachment.pages) == (text, (), (0,))


def test_a_scanned_page_is_named():
    attachment = sample("half-scanned.pdf")
    assert attachment.text == "Cover letter: the invoice is on page 2."
    assert attachment.notices == ("Page 2 has no text. It may be scanned or blank.",)


def test_each_page_has_its_offset_and_notices_name_pages():
    attachment = read("", line("One"), PICTURE, "", line("Two") + PICTURE, "")
    assert attachment.text == "One\n\nTwo"
    assert attachment.pages == (0, 0, 5, 5, 5, 8)
    assert attachment.notices == (
        "Pages 1, 3–4, 6 have no text. They may be scanned or blank.",
        "Pictures on page 5 were left out.",
    )


def test_a_long_list_of_pages_is_shortened():
    [notice] = read(*[line("Front"), ""] * 50).notices
    assert notice.startswith("Pages 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, …, 100 have")


def test_every_kind_of_field_and_note_is_read():
    assert sample("survey.pdf").text.splitlines() == [
        "First name: Town:",
        "First name (Text1): Zoë",
        "Town (Text2): Leeds",
        "Has a shed: [x] Yes",
        "Has a pond: [ ]",
        "size: [x] full",
        "soil: Clay",
        "[Ask about water]",
    ]


def test_a_word_split_at_the_end_of_a_line_is_joined():
    lines = ["a long para-", "graph on Anglo-", "Saxon kings"]
    page = "".join(line(text, y=200 - 12 * number) for number, text in enumerate(lines))
    assert read(page).text == "a long paragraph on Anglo-Saxon kings"


def test_maths_letters_beyond_16_bits_are_kept_and_nameless_characters_are_noted():
    names = stream("begincmap 2 beginbfchar <78> <D835DC65> <79> <0003> endbfchar endcmap")
    font = {"font": "/ToUnicode 4 0 R", "objects": [names]}
    attachment = read(line("x = 2x"), line("1 y 2"), **font)
    assert attachment.text == "𝑥 = 2𝑥\n\n1 \ufffd 2"
    assert attachment.notices == (
        "Some characters on page 2 could not be read, and show as \ufffd.",
    )


def test_a_table_keeps_its_columns_between_other_lines():
    rows = [("", "North", "South"), ("May", "", "a|b"), ("June",), ("July", "3 t", "4")]
    assert read(table(("Loads by month",), *rows, ("Signed",))).text.splitlines() == [
        "Loads by month",
        "|  | North | South |",
        "| --- | --- | --- |",
        "| May |  | a\\|b |",
        "| June |  |  |",
        "| July | 3 t | 4 |",
        "Signed",
    ]


def test_full_rows_and_prose_stay_as_they_are():
    rows = [("Item", "In", "Out"), ("Rent", "0", "700"), ("Wages", "900", "0")]
    prose = ("A sentence that is long enough to run right across all of the columns above it.",)
    assert read(table(*rows, prose)).text.splitlines() == [*map(" ".join, rows), *prose]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (pdf("", PICTURE), "scanned"),
        ((FILES / "locked.pdf").read_bytes(), "encrypted"),
        (pdf(line("One"), line("Two")).partition(b"(Two)")[0], "damaged"),
        (pdf(line("Before an update")) + b"9 0 obj\n<< /Le", "damaged"),
        (b"%PDF-1.7\nnothing", "damaged"),
        (bytes(1000), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pdf_without_readable_text_is_refused_with_the_reason(data, reason):
    with pytest.raises(UserError, match=rf"a\.pdf .*{reason}"):
        convert("a.pdf", data)


def test_bytes_around_a_pdf_do_not_matter():
    assert convert("a.pdf", b"junk\r\n" + pdf(line("Hello")) + bytes(5000)).text == "Hello"


@pytest.mark.parametrize(
    ("limit", "reason"), [("PDF_PAGES", "pages"), ("ATTACHMENT_CHARS", "char")]
)
def test_a_pdf_past_a_limit_is_refused(monkeypatch, limit, reason):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(UserError, match=f"more than 1 {reason}"):
        read(line("One"), line("Two"))
