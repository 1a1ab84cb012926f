"""Working out how a text file was saved."""

import codecs
import re
from collections import Counter

SAMPLE_BYTES = 20_000

_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_SCRIPTS = ("gb2312", "shift_jis", "big5", "euc_kr", "cp874", "cp1253", "cp1255", "cp1256")

# A language of each other code page, how many of its commonest characters to look for, and the
# share of a text that those make up.
_OTHER_PAGES = {
    "cp1251": ("Russian", 12, 0.7),
    "cp1253": ("Greek", 12, 0.7),
    "cp1255": ("Hebrew", 12, 0.8),
    "cp1256": ("Arabic", 12, 0.7),
    "cp874": ("Thai", 12, 0.5),
    "cp932": ("Japanese", 400, 0.5),
    "gb18030": ("Chinese", 400, 0.2),
    "cp950": ("Chinese", 400, 0.2),
    "cp949": ("Korean", 400, 0.3),
}

# The letters beyond ASCII of each language, the likeliest code page first. Statistics cannot tell
# these pages apart on a file with a handful of accents; spelling can.
_LATIN_PAGES = (
    ("cp1252", "àâæçéèêëîïôœùûüÿ äöüßé áéíñóúüªº àáâãçéêíóôõúªº àçèéìíïòóùúü æøåé åäöéõüšž"),
    ("cp1250", "ąćęłńóśźż áčďéěíňóřšťúůýž áäčďéíĺľňóôŕšťúýž áéíóöőúüű ăâîşţ čćđšž"),
    ("cp1254", "çğıİöşüâîû"),
    ("cp1257", "ąčęėįšųūž āčēģīķļņšūž äöõüšž"),
    ("cp1252", "áðéíóúýþæö"),
)
_HALF_WIDTH = re.compile("[\uff61-\uff9f]")  # what almost any byte gives in Japanese, and few use
_CONTROLS = re.compile("[\x00-\x06\x0e-\x19\x1c-\x1f]+")
_SYMBOL_IN_WORD = re.compile(r"[^\W\d_][¡-©«¬®-±³¶¸¹¼-¿×÷¨˜ˇ˘˙˛˝†‡‰](?=[^\W\d_])|[a-z][¹³¿¥£¾]")


def detect_encoding(data: bytes) -> str | None:
    """A codec's name, or None if `data`, which may be cut off at its end, is not text."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    head = data[:SAMPLE_BYTES]
    if re.search(rb"[\x00-\x08]", head) and (wide := _wide_encoding(head)):
        return wide
    if is_binary(head.decode("latin-1")):
        return None
    if _is_mostly_utf8(data):
        return "utf-8"
    sample = _words_beyond_ascii(data)
    latin, faults = _latin_page(sample)
    if _reads_as_latin(sample, faults):
        return latin
    other, likeness = _other_page(sample)
    # A line break in UTF-16 has a zero byte, so only a file of one line can still be that.
    if likeness < 0.5 and not head.endswith(b"\n") and (wide := _wide_encoding(head)):
        return wide
    return other or latin


def _reads_as_latin(sample: bytes, faults: float) -> bool:
    """Accents come singly among plain letters; the bytes of other scripts come in runs."""
    if faults == 0 and not re.search(rb"[\xc0-\xff]{4}", sample):
        return True
    in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{3,}|(?:[\x80-\xff].){3,}", sample)))
    high, plain = (len(re.findall(kind, sample)) for kind in (rb"[\x80-\xff]", rb"[a-z]"))
    return (faults < 0.4 and in_runs < 0.6 * high) or (not in_runs and plain > 2 * high)


def is_binary(text: str) -> bool:
    """A stray control character, as logs have, does not make it so."""
    return len(text) - len(_CONTROLS.sub("", text)) > len(text) / 50


def _decoded(sample: bytes, encoding: str) -> str | None:
    try:
        return codecs.getincrementaldecoder(encoding)().decode(sample)
    except UnicodeError:
        return None


def _is_mostly_utf8(data: bytes) -> bool:
    """A log with a few stray bytes is still UTF-8."""
    if not data[-1:].isascii() and data[:-1].isascii():
        return False  # not a character that was cut off, but a lone accent
    if _decoded(data, "utf-8") is not None:
        return True
    text = data.decode(errors="replace")
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return text.count("\ufffd") < beyond_ascii / 5


def _wide_encoding(sample: bytes) -> str | None:
    """Without a mark, the right byte order gives ASCII, or else one script's common characters."""
    plain_shares = {}
    for encoding in _WIDE:
        text = _decoded(sample, encoding)
        if text and not is_binary(text) and not re.search(r"[\x00-\x08]", text):
            plain = _share_in(text, "ascii")
            spaced = " " in text or "\n" in text
            if plain > 0.1 or any(_share_in(text, each) > 0.97 - spaced / 4 for each in _SCRIPTS):
                plain_shares[encoding] = plain
    return max(plain_shares, key=plain_shares.__getitem__, default=None)


def _share_in(text: str, encoding: str) -> float:
    return len(text.encode(encoding, "ignore").decode(encoding, "ignore")) / len(text)


def _words_beyond_ascii(data: bytes) -> bytes:
    """The evidence, without the code or English around it that would drown it."""
    words, size, position = [], 0, 0
    word_start, word_end = re.compile(rb"[\x80-\xff]"), re.compile(rb"[^\x00-\x2f]{0,2000}")
    while size < SAMPLE_BYTES and (found := word_start.search(data, position)):
        before = re.split(rb"[^A-Za-z]", data[max(position, found.start() - 20) : found.start()])
        rest = word_end.match(data, found.start())
        position = rest.end() if rest else found.end()
        words.append(before[-1] + data[found.start() : position])
        size += len(words[-1])
        if len(words[-1]) >= 2000:  # cut, perhaps inside a character, which spoils what follows
            break
    return b" ".join(words)


def _latin_page(sample: bytes) -> tuple[str | None, float]:
    """The page that spells best, and the share of its characters that no one language explains."""
    faults = []
    for page, alphabets in _LATIN_PAGES:
        if (text := _decoded(sample, page)) is not None:
            unusual = [char for char in text if not char.isascii()]
            letters = Counter(c if c == "İ" else c.lower() for c in unusual if c.isalpha())
            known = max(sum(letters[c] for c in alphabet) for alphabet in alphabets.split())
            misplaced = 2 * len(_SYMBOL_IN_WORD.findall(text))
            faults.append((page, (letters.total() - known + misplaced) / max(1, len(unusual))))
    return min(faults, key=lambda item: item[1], default=(None, 1.0))


def _other_page(sample: bytes) -> tuple[str | None, float]:
    """The page under which the sample is most like its language: 1 is typical, 0 not at all."""
    from charset_normalizer.constant import FREQUENCIES
    from charset_normalizer.md import mess_ratio

    scores = []
    for page, (language, count, typical) in _OTHER_PAGES.items():
        if text := _decoded(sample, page):
            lists = (chars for name, chars in FREQUENCIES.items() if name.startswith(language))
            common = {char for chars in lists for char in chars[:count]}
            unusual = [char for char in text if not char.isascii()]
            share = sum(char in common for char in unusual) / max(1, len(unusual))
            stray = len(_HALF_WIDTH.findall(text)) / max(1, len(unusual))
            likeness = min(share / typical, 1.2) ** 2 - mess_ratio(text[:500], 1.0) / 2
            scores.append((page, likeness - 2 * stray))
    return max(scores, key=lambda item: item[1], default=(None, 0.0))
