import re
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.chats import limits
from app.chats.attachments.reading import convert
from app.errors import UserError
from tests.chats.attachments.samples import FILES, edited, sample

ARCHIVES = [
    "report.docx",
    "report.odt",
    "book.xlsx",
    "book.ods",
    "deck.pptx",
    "deck.odp",
    "tides.epub",
]
OLDER = ["report.doc", "report.rtf", "book.xls"]
PICTURES, CHARTS, COMMENTS = (
    f"{what} were left out." for what in ("Pictures", "Charts", "Comments")
)
SHEET = "xl/worksheets/sheet1.xml"


def test_plain_documents_have_no_notices():
    note, stock = sample("note.docx"), sample("stock.xlsx")
    assert note.text == "The picnic is on Saturday."
    assert stock.text == "| fruit | count |\n| --- | --- |\n| pear | 4 |"
    assert note.notices == stock.notices == note.pages == ()


@pytest.mark.parametrize("suffix", ["docx", "odt", "doc", "rtf"])
def test_a_report_is_the_same_in_every_format(suffix):
    attachment = convert("no suffix", (FILES / f"report.{suffix}").read_bytes())
    title, first, _, table, last = attachment.text.split("\n\n")
    assert title.strip("#* ") == "Harbour report"
    assert first.startswith("The crane lifts 40 t")
    assert table == "| Item | Q1 | Q2 |\n| --- | --- | --- |\n| Rope |  | 700 |\n| Chain | 900 |  |"
    assert last == "港は静かです。"
    for left_out in ("pictures", "comments", "page headers and footers"):
        assert left_out in " ".join(attachment.notices).lower()


def test_a_footer_with_only_a_page_number_is_not_worth_a_notice():
    def number(xml):
        return re.sub(rb"<w:t>[^<]*", b"<w:t>1", xml)

    data = edited("report.docx", {"word/header1.xml": number, "word/footer1.xml": number})
    assert convert("a.docx", data).notices == (PICTURES, COMMENTS)


def test_a_workbook_says_what_it_leaves_out():
    attachment = sample("book.xlsx")
    assert "| Rope | 10 | 2025-04-01 |\n| Chain |  |  |\n| Total |  |  |" in attachment.text
    assert "## Notes" in attachment.text
    assert not re.search("Hidden row|Cost|5000", attachment.text)
    sheet, formulas, *others = attachment.notices
    assert sheet == "A hidden sheet was left out: Salaries."
    assert formulas.startswith("Formulas with no saved value")
    hidden = ["Hidden columns were left out.", "Hidden or filtered rows were left out."]
    assert others == [*hidden, PICTURES, CHARTS, COMMENTS]


def test_a_formula_gives_its_saved_value():
    attachment = sample("book-calculated.xlsx")
    assert "| Total | 11 |" in attachment.text
    assert not any("Formulas" in notice for notice in attachment.notices)


@pytest.mark.parametrize(
    ("cell", "unsaved"),
    [
        (b"<c><f>A1</f></c>", True),
        (b"<c><f>A1</f><v/></c>", True),
        (b'<c t="str"><f>""</f><v></v></c>', False),
        (b'<c><f t="shared" si="0"/><v>0</v></c>', False),
    ],
)
def test_only_a_formula_without_a_value_is_noted(cell, unsaved):
    data = edited("stock.xlsx", {SHEET: lambda xml: xml.replace(b"</row>", cell + b"</row>")})
    assert len(convert("a.xlsx", data).notices) == unsaved


def test_an_open_document_workbook_is_read_whole():
    attachment = sample("book.ods")
    assert "| Rope | 4 | 10 | 2025-04-01 |\n| Hidden row |" in attachment.text
    assert "| Pay | 5000 |" in attachment.text
    assert attachment.notices == (CHARTS, COMMENTS, PICTURES)

    def unsaved(xml):
        return re.sub(rb'(table:formula="[^"]*").*?</table:table-cell>', rb"\1/>", xml)

    data = edited("book.ods", {"content.xml": unsaved})
    assert convert("a.ods", data).notices[0].startswith("Formulas with no saved value")


def test_an_excel_97_workbook_says_what_it_may_have_left_out():
    attachment = sample("book.xls")
    assert attachment.text == sample("book-calculated.xlsx").text
    assert attachment.notices[0].startswith("Any hidden sheets")


@pytest.mark.parametrize("name", ["deck.pptx", "deck.odp"])
def test_each_slide_is_a_page(name):
    attachment = sample(name)
    ends = [*attachment.pages[1:], None]
    slides = [attachment.text[a:b] for a, b in zip(attachment.pages, ends, strict=True)]
    assert [slide.split("\n")[0] for slide in slides] == [f"[Slide {n}]" for n in range(1, 6)]
    assert slides[0] == "[Slide 1]\n\n## Plan\n\n- Dredge the harbour\n\n> Speak slowly\n\n"
    assert slides[2] == "[Slide 3]\n\n| Item | Cost |\n| --- | --- |\n| Rope | 4 |\n\n"
    assert PICTURES in attachment.notices


def test_a_book_gives_its_chapters_in_order():
    attachment = sample("tides.epub")
    assert attachment.text == (
        "# Tides\n\n# One\n\nThe tide came in.\n\nA red square\n\n# Two\n\n"
        "| Day | Height |\n| --- | --- |\n| Monday | 4.2 |"
    )
    assert attachment.notices == (PICTURES,)


@pytest.mark.parametrize(
    ("name", "part"),
    [("book.xlsx", SHEET), ("deck.pptx", "ppt/slides/slide3.xml"), ("tides.epub", "EPUB/c1.xhtml")],
)
def test_a_missing_sheet_slide_or_chapter_is_noted(name, part):
    assert "missing from the file" in convert(name, edited(name, {part: None})).notices[0]


def test_a_document_of_pictures_is_refused_with_the_reason():
    data = edited(
        "report.docx",
        {"word/document.xml": lambda x: re.sub(rb"<w:t[ >].*?</w:t>|<w:tbl>.*</w:tbl>", b"", x)},
    )
    with pytest.raises(UserError, match=r"has no text that can be read\..* Pictures were left out"):
        convert("a.docx", data)


@pytest.mark.parametrize(
    "data",
    [
        (FILES / "locked.xlsx").read_bytes(),
        edited(
            "tides.epub", {"META-INF/encryption.xml": b'<CipherReference URI="EPUB/c0.xhtml"/>'}
        ),
        edited(
            "report.odt", {"META-INF/manifest.xml": b"<encryption-data/>", "content.xml": b"\xff"}
        ),
    ],
    ids=["office", "epub", "opendocument"],
)
def test_an_encrypted_document_is_refused(data):
    with pytest.raises(UserError, match="is encrypted"):
        convert("a", data)


@pytest.mark.parametrize("name", ARCHIVES + OLDER)
def test_a_file_that_is_cut_off_is_refused(name):
    data = (FILES / name).read_bytes()
    for share in (0.01, 0.3, 0.6, 0.9):
        with pytest.raises(UserError, match="is damaged or incomplete"):
            convert(name, data[: int(len(data) * share)])


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("report.docx", "word/document.xml"),
        ("report.odt", "content.xml"),
        ("book.xlsx", SHEET),
        ("deck.pptx", "ppt/slides/slide3.xml"),
    ],
)
def test_a_part_that_is_cut_off_is_refused(name, part):
    with pytest.raises(UserError, match="is damaged or incomplete"):
        convert(name, edited(name, {part: lambda xml: xml[: len(xml) * 3 // 4]}))


@pytest.mark.parametrize("name", ARCHIVES)
@given(place=st.floats(0.01, 1), junk=st.binary(min_size=1, max_size=8))
def test_damage_to_an_archive_never_loses_text_silently(name, place, junk):
    data = bytearray((FILES / name).read_bytes())
    at = int(place * len(data))
    data[at : at + len(junk)] = junk
    try:
        attachment = convert(name, bytes(data))
    except UserError as refusal:
        assert "\n" not in str(refusal)
    else:
        assert attachment.text == sample(name).text


@pytest.mark.parametrize(
    ("stated", "reason"),
    [(limits.ATTACHMENT_UNPACKED_BYTES + 1, "unpacks to more than 250 MB"), (10, "damaged")],
)
def test_an_archive_is_unpacked_no_further_than_it_states_or_the_limit(stated, reason):
    data = bytearray(edited("note.docx", {"word/media/large.bin": bytes(10**6)}))
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, stated)
    with pytest.raises(UserError, match=reason):
        convert("a.docx", bytes(data))


def test_a_sheet_with_too_many_cells_is_refused():
    corner = b'<row r="1000000"><c r="XFD1000000"><v>1</v></c></row></sheetData>'
    data = edited("stock.xlsx", {SHEET: lambda xml: xml.replace(b"</sheetData>", corner)})
    with pytest.raises(UserError, match="too large or complex"):
        convert("a.xlsx", data)
