import io
import random
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.chats import limits
from app.chats.attachments import read_attachment
from app.errors import UserError
from tests.chats.pdfs import pdf

CODE = "def total(prices):\n    return sum(prices)\n"
LANGUAGES = [
    ("cp1252", "café"),
    ("cp1252", "The “naïve” price is €5 – or £4… ½ off at 20°C, 3 m² © 2024"),
    ("cp1252", "Où est l'hôtel ? À côté de la forêt, près du château."),
    ("cp1252", "Größere Äpfel für Müller, süß und schön."),
    ("cp1252", "¿Dónde está el niño? ¡Mañana será otro día!"),
    ("cp1252", "A informação não está disponível, João."),
    ("cp1252", "José, Müller, Søren, François, Åsa, Iñaki, Zoë"),
    ("cp1252", "Hyvää päivää, tämä on ääni."),
    ("cp1252", "Perché è così? La città è più bella."),
    ("cp1252", "La col·lecció és aquí, però això no és vàlid."),
    ("cp1250", "Zażółć gęślą jaźń, proszę pana."),
    ("cp1250", "Dzień dobry, to jest mały przykład."),
    ("cp1250", "Příliš žluťoučký kůň úpěl ďábelské ódy."),
    ("cp1250", "Árvíztűrő tükörfúrógép és egyéb eszközök."),
    ("cp1254", "Pijamalı hasta yağız şoföre çabucak güvendi."),
    ("cp1257", "Labdien, šī ir neliela pārbaude latviešu valodā ar ļoti ērtiem vārdiem."),
    ("cp1251", "Привет, мир"),
    ("cp1251", "Это небольшой файл с заметками о работе и планах на неделю."),
    ("cp1251", "Це невеликий файл із нотатками про роботу і плани на тиждень."),
    ("cp1253", "Αυτό είναι ένα μικρό αρχείο με σημειώσεις για τη δουλειά."),
    ("cp1255", "זהו קובץ קטן עם הערות על העבודה והתוכניות לשבוע הבא."),
    ("cp1256", "هذا ملف صغير يحتوي على ملاحظات حول العمل وخطط الأسبوع."),
    ("cp874", "นี่คือไฟล์ขนาดเล็กที่มีบันทึกเกี่ยวกับงานและแผนสำหรับสัปดาห์"),
    ("cp932", "これは仕事と来週の予定についての小さなメモです。"),
    ("cp932", "合計を計算する"),
    ("gbk", "这是一个关于工作和下周计划的小文件。"),
    ("gbk", "计算总价"),
    ("cp950", "這是一個關於工作和下週計劃的小文件。"),
    ("cp949", "이것은 업무와 다음 주 계획에 대한 작은 메모입니다."),
]


@pytest.fixture
def read(tmp_path):
    def read(data, name="file.txt"):
        (tmp_path / name).write_bytes(data)
        return read_attachment(tmp_path / name).text

    return read


@pytest.mark.parametrize(("page", "line"), LANGUAGES)
def test_a_text_is_the_same_however_it_was_saved(read, page, line):
    assert read(line.encode(page)) == line
    for text in (f"{line}\n", f"{CODE * 20}# {line}\n{CODE}"):
        for encoding in (page, "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"):
            for newline in ("\n", "\r\n"):
                assert read(text.replace("\n", newline).encode(encoding)) == text, encoding


def test_one_stray_byte_does_not_turn_utf8_into_something_else(read):
    assert read("日本語のログです".encode() + b"\xff ok") == "日本語のログです\ufffd ok"


def test_a_stray_nul_does_not_make_a_file_binary(read):
    assert read(f"{CODE}\0{CODE}".encode()) == CODE * 2


def test_binary_files_are_refused(read):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as document:
        document.writestr("word/document.xml", "<p>Hello</p>")
    noise = [random.Random(size).randbytes(size) for size in (100, 1000, 100_000)]
    noise.append(bytes(range(9)) * 99)
    for data in (archive.getvalue(), b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1", bytes(64), *noise):
        with pytest.raises(UserError, match="is a binary file"):
            read(data)


def test_a_pdf_gives_the_text_of_every_page(read):
    assert read(pdf("First page", "", "Last page"), "no suffix") == "First page\n\nLast page"
    assert read(pdf("Only printing is locked", password=""), "a.pdf") == "Only printing is locked"


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (pdf("", ""), "scanned"),
        (pdf("Secret", password="secret"), "encrypted"),
        (pdf("Cut off")[:200], "damaged"),
        (b" \n", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pdf_without_readable_text_is_refused_with_the_reason(read, data, reason):
    with pytest.raises(UserError, match=rf"a\.pdf .*{reason}"):
        read(data, "a.pdf")


def test_what_is_not_a_file_is_refused(tmp_path):
    with pytest.raises(UserError, match="is a folder"):
        read_attachment(tmp_path)
    with pytest.raises(UserError, match="No such file"):
        read_attachment(tmp_path / "gone")


def test_too_much_text_is_refused(read):
    with pytest.raises(UserError, match="more than 10,000,000 characters"):
        read(b"x" * (limits.ATTACHMENT_CHARS + 1))


@given(st.binary(max_size=200), st.integers(0, 600), st.sampled_from([b"", pdf("Hello")]))
def test_any_bytes_give_text_or_a_refusal(read, junk, place, around):
    try:
        text = read(around[:place] + junk + around[place + len(junk) :])
    except UserError as refusal:
        assert "\n" not in str(refusal)
    else:
        assert text.encode().strip()
