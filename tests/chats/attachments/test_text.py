import io
import random
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.chats import limits
from app.chats.attachments import read_attachment
from app.chats.attachments.reading import convert
from app.errors import UserError
from app.messages import File
from tests.chats.attachments.samples import FILES, sample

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


def read(data):
    return convert("file.txt", data)


def assert_names_its_encoding(attachment, data):
    """A few words in a code page are ambiguous, so the notice must name the one that was used."""
    [notice] = attachment.notices
    encoding = notice.partition("was read as ")[2].partition(". ")[0]
    assert attachment.text == data.decode(encoding).replace("\r\n", "\n")


@pytest.mark.parametrize("line", [line for _, line in LANGUAGES])
def test_unicode_is_the_same_however_it_was_saved(line):
    text = f"{CODE}# {line}\n{CODE}"
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"):
        for newline in ("\n", "\r\n", "\r"):
            data = text.replace("\n", newline).encode(encoding)
            assert read(data) == File("file.txt", text), encoding


def test_a_line_in_a_code_page_is_mostly_right_and_always_named():
    right = 0
    for page, line in LANGUAGES:
        attachment = read(line.encode(page))
        assert_names_its_encoding(attachment, line.encode(page))
        right += attachment.text == line
    assert right >= len(LANGUAGES) - 3


@pytest.mark.parametrize(
    "name", ["bank-shift-jis.csv", "comment-big5.c", "prices-capitals-cp1251.csv"]
)
def test_ambiguous_bytes_come_with_the_name_of_the_encoding_that_was_assumed(name):
    assert_names_its_encoding(sample(name), (FILES / name).read_bytes())
    assert sample(f"{name}.right").notices == ()


def test_a_comment_in_big5_is_read():
    assert sample("comment-big5.c").text == (FILES / "comment-big5.c.right").read_text("utf-8")


def test_the_encoding_is_judged_by_the_whole_file():
    assert read(CODE.encode() * 10_000 + "# 合計\n".encode()).text.endswith("# 合計\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["passed", "réussi à côté"])
def test_a_log_loses_its_terminal_codes(encoding, word):
    link = "\x1b]8;;file:///a\x1b\\a.py\x1b]8;;\x07"
    log = f"\x1b[1;32m{word}\x1b(B\x1b[m \x1b[38;5;9m[31m\x1b[0m\x1b[K {link}\n"
    assert read((log * 9).encode(encoding)).text == f"{word} [31m a.py\n" * 9


def test_stray_control_characters_do_not_make_a_file_binary():
    assert read(f"{CODE * 2}\0{CODE}".encode()) == File("file.txt", CODE * 3)
    assert read(b"x = 1\r\n\x1a") == File("file.txt", "x = 1\n")


def test_a_character_that_was_cut_off_is_noted():
    attachment = read("日本語のログです".encode()[:-1])
    assert attachment.text == "日本語のログで\ufffd"
    assert attachment.notices == ("Some characters could not be read, and show as \ufffd.",)


def test_text_under_a_documents_name_is_text():
    assert convert("export.xls", b"<table></table>").text == "<table></table>"


def test_binary_files_are_refused():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("notes.txt", "Hello")
    noise = [random.Random(size).randbytes(size) for size in (100, 1000, 100_000)]
    for data in (archive.getvalue(), bytes(range(9)) * 99, bytes(64), *noise):
        with pytest.raises(UserError, match="is a binary file"):
            read(data)


@pytest.mark.parametrize("name", ["a.txt", "a.pdf", "a.docx", "a.ipynb"])
def test_an_empty_file_is_refused(name):
    for data in (b"", b" \n"):
        with pytest.raises(UserError, match="is empty"):
            convert(name, data)


def test_what_is_not_a_file_is_refused(tmp_path):
    with pytest.raises(UserError, match="is a folder"):
        read_attachment(tmp_path)
    with pytest.raises(UserError, match="No such file"):
        read_attachment(tmp_path / "gone")


def test_too_much_text_is_refused(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"x" * (limits.ATTACHMENT_CHARS + 1))
    with pytest.raises(UserError, match="more than 10,000,000 characters"):
        read_attachment(tmp_path / "a.txt")


@given(st.binary(max_size=200))
def test_any_bytes_give_text_or_a_refusal(data):
    try:
        text = read(data).text
    except UserError as refusal:
        assert "\n" not in str(refusal)
    else:
        assert text.encode().strip()
