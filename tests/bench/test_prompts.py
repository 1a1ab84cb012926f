import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.bench import prompts
from app.bench.prompts import shipped_prompts
from app.chats.attachments.decoding import decode_text
from app.errors import UserError

PROMPTS = ["Café prices?", "请介绍茶"]


def read_prompts(path, notify=pytest.fail):
    return prompts.read_prompts(path, decode_text, notify)


def test_the_shipped_set_has_two_prompts_of_each_kind():
    kinds = Counter(prompt.name.split("-")[0] for prompt in shipped_prompts())
    assert kinds == dict.fromkeys(["prose", "code", "maths", "edit", "summary", "chinese"], 2)


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r"), ("utf-16", "\r\n")]
)
@pytest.mark.parametrize(
    "content",
    [
        "\n{0}  \n\n{1}",
        "=== one\n{0}\n\n=== two ===\n{1}\n",
        '[\n "{0}",\n {{"prompt": "{1}"}}\n]',
        '{{"prompt": "{0}", "other": 1}}\n\n{{"prompt": "{1}"}}\n',
    ],
)
def test_every_layout_gives_the_same_prompts(tmp_path, content, newline, encoding):
    path = tmp_path / "mine.txt"
    path.write_bytes(content.format(*PROMPTS).replace("\n", newline).encode(encoding))
    assert [prompt.text for prompt in read_prompts(path)] == PROMPTS


def test_a_code_page_is_named(tmp_path):
    path, notices = tmp_path / "mine.txt", []
    path.write_bytes("Où est le château ?".encode("cp1252"))
    assert read_prompts(path, notices.append)[0].text == "Où est le château ?"
    assert ["Windows-1252" in notice for notice in notices] == [True]


def test_blocks_keep_their_names_lines_and_indentation(tmp_path):
    path = tmp_path / "mine.txt"
    path.write_text("=== fix\nFix this:\n\n    x = 1\ny\n===\nHello")
    assert read_prompts(path) == [("fix", "Fix this:\n\n    x = 1\ny"), ("prompt 2", "Hello")]


@given(st.lists(st.text(min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5))
def test_json_carries_any_text(tmp_path, texts):
    path = tmp_path / "mine.jsonl"
    path.write_text("\n".join(json.dumps({"prompt": text}) for text in texts))
    assert [prompt.text for prompt in read_prompts(path)] == texts


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("a.txt", b" \n\n", "holds no prompts"),
        ("a.txt", bytes(range(9)) * 99, "is not text"),
        ("a.csv", b"name,prompt\na,b", "is a table"),
        ("a.jsonl", b'"fine"\n{"prompt": ', "line 2 is not valid JSON"),
        ("a.json", b'[{"question": "Why?"}]', "item 1 is not a prompt"),
        ("a.json", b"[" * 100_000, "not a list of prompts"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line_with_the_cause(tmp_path, name, content, complaint):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=complaint):
        read_prompts(tmp_path / name)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"Cannot read .*absent"):
        read_prompts(tmp_path / "absent")
