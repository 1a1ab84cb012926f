import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.messages import Message
from tests.chats.samples import converse

MESSAGES = {
    "english": "The quick brown fox is NOT near the café.",
    "chinese": "我想学习机器学习和Python编程",
    "japanese": "東京タワーへ行きたいです",
    "korean": "서울에서 만나요",
    "russian": "Привет, МИР",
    "hindi": "नमस्ते दुनिया",
    "code": 'In C++ write std::map<K, V> or say "a OR b" 🚀',
    "plain c": "In C write a struct",
}


@pytest.fixture
def filled(store):
    for title, text in MESSAGES.items():
        store.rename(converse(store, "?", text), title)
    return store


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("qu", ["english"]),
        ("FOX qui", ["english"]),
        ("cafe", ["english"]),
        ("NOT", ["english"]),
        ("fox OR 東京", []),
        ("fox NOT", ["english"]),
        ('"quick', ["english"]),
        ('"a OR b"', ["code"]),
        ("text:fox", []),
        ("机", ["chinese"]),
        ("机器", ["chinese"]),
        ("器学习和pyth", ["chinese"]),
        ("python", ["chinese"]),
        ("器机", []),
        ("タワー", ["japanese"]),
        ("ﾀﾜｰ", ["japanese"]),
        ("きた", ["japanese"]),
        ("서울", ["korean"]),
        ("мир", ["russian"]),
        ("दुनि", ["hindi"]),
        ("c++", ["code"]),
        ("std::map", ["code"]),
        ("::", ["code"]),
        ("🚀", ["code"]),
        ("*", []),
        ("  ", []),
        ("japan", ["japanese"]),
    ],
)
def test_a_query_finds_its_chats(filled, query, found):
    assert [hit.title for hit in filled.search(query)] == found


def test_a_hit_leads_to_its_message_on_another_branch(store):
    chat = converse(store, "Hi", "padding " * 50 + "the Needle is here")
    store.add_message(chat, None, Message.of("user", "Edited"))
    [hit] = store.search("needle")
    assert hit.match == "Needle"
    assert hit.snippet.startswith("…")
    assert hit.snippet.endswith("the Needle is here")
    store.select(hit.chat, hit.message)
    assert store.branch(chat)[-1].id == hit.message


def test_a_renamed_chat_is_found_by_its_new_title_only(store):
    chat = converse(store, "Hi")
    store.rename(chat, "Before")
    store.rename(chat, "After")
    assert (store.search("before"), store.search("after")[0].message) == ([], None)


@given(st.text(st.characters() | st.sampled_from('"*():^-+ \0\ud800'), max_size=30))
def test_any_text_finds_itself(store, text):
    chat = converse(store, "?", f"before {text} after")
    hits = [hit.chat for hit in store.search(f"before {text}", limit=1000)]
    assert chat in hits


@given(st.text("天地玄黄のカ宇宙", min_size=1, max_size=20), st.data())
def test_any_run_of_chinese_or_japanese_is_found(store, text, data):
    start = data.draw(st.integers(0, len(text) - 1))
    query = text[start : data.draw(st.integers(start + 1, len(text)))]
    chat = converse(store, "?", text)
    hits = store.search(query, limit=1000)
    assert chat in [hit.chat for hit in hits]
    assert all(query in hit.snippet for hit in hits)
