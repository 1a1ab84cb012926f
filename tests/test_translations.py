"""The catalogues match the source, and what is not for the window stays English."""

import ast
import re
from string import Formatter

import pytest

from app.chats.attachments import read_attachment
from app.errors import UserError
from app.i18n import _, english, ngettext
from tests.catalogue import APP, LANGUAGES, catalogue_of, source_messages
from tests.chats.attachments.samples import FILES

UPDATE = "Run `.venv/bin/python -m tests.catalogue`"
each_language = pytest.mark.parametrize("language", LANGUAGES)


@pytest.fixture(scope="module")
def used():
    return {(entry.msgid, entry.msgid_plural): entry for entry in source_messages().values()}


def translations(entry):
    return list(entry.msgstr_plural.values()) or [entry.msgstr]


def placeholders(text):
    """Each with its conversion and its format, which may hold a limit on its length."""
    return {tuple(field) for _text, *field in Formatter().parse(text) if field[0] is not None}


@each_language
def test_every_message_is_translated(language, used):
    done = {(each.msgid, each.msgid_plural) for each in catalogue_of(language).translated_entries()}
    if missing := [str(entry) for key, entry in used.items() if key not in done]:
        advice = f"{UPDATE}, then translate these in assets/locale/{language}.po:"
        pytest.fail("\n".join([advice, *missing]), pytrace=False)


@each_language
def test_no_translation_is_obsolete(language, used):
    entries = catalogue_of(language)
    unused = [e.msgid for e in entries if e.obsolete or (e.msgid, e.msgid_plural) not in used]
    assert not unused, f"{UPDATE} to drop these from {language}.po: {unused}"


@each_language
def test_translations_keep_their_placeholders_and_access_keys(language):
    for entry in catalogue_of(language).translated_entries():
        source = entry.msgid_plural or entry.msgid
        for text in translations(entry):
            assert placeholders(text) == placeholders(source), (
                f"In {language}.po, give {text!r} exactly the placeholders of {source!r}"
            )
            assert text.count("&") == source.count("&"), f"{text!r} needs the & of {source!r}"


def test_placeholders_are_named_so_that_a_translation_can_reorder_them(used):
    fields = [(key, field[0]) for key in used for text in key for field in placeholders(text)]
    assert [key for key, name in fields if not name.isidentifier()] == []


def test_chinese_has_its_own_punctuation():
    entries = catalogue_of("zh_CN")
    texts = [text for entry in entries for text in translations(entry)]
    assert [text for text in texts if re.search(r"[\u4e00-\u9fff][,.;:?!]", text)] == []


def test_nothing_is_translated_at_import_which_is_before_the_language_is_known():
    def early_calls(node):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("_", "ngettext"):
            yield node.lineno
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        for child in [node.args] if is_function else ast.iter_child_nodes(node):
            yield from early_calls(child)

    trees = {file: ast.parse(file.read_bytes()) for file in APP.rglob("*.py")}
    assert [f"{file}:{line}" for file, tree in trees.items() for line in early_calls(tree)] == []


@pytest.mark.parametrize(("count", "size"), [(1, "1 token"), (1200, "1,200 tokens")])
def test_an_error_made_of_translations_still_knows_its_english(chinese, count, size):
    inner = UserError(ngettext("{count:,} token", "{count:,} tokens", count).format(count=count))
    error = UserError(_("Replies go on without the drafter. {error}").format(error=inner))
    assert str(error) == f"回复将不使用草稿模型。{count:,} 个 token"
    assert english(error) == f"Replies go on without the drafter. {size}"


def test_the_process_that_reads_attachments_speaks_the_language_too(chinese):
    with pytest.raises(UserError, match=r"^locked\.pdf 已加密。"):
        read_attachment(FILES / "locked.pdf")
