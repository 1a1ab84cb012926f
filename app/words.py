"""Text as SQLite's full-text search takes it, for the search of chats and of documents."""

import re
import unicodedata

# Scripts that are written without spaces, and symbols. Each character is indexed as a word, so a
# phrase query finds a run of any length. Rows are removed from the chats' index by repeating
# what was added, so changing `as_words` takes a migration that rebuilds it.
UNSPACED = re.compile(
    "[\u00a9\u00ae\u00b0\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2100-\u2bff\u2e80-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\ufffd\U0001f000-\U0003ffff]+"
)


def as_words(text: str) -> str:
    if not text.isascii():
        # The frozen Unicode 3.2 tables fold full-width forms alike under every Python version.
        if not unicodedata.is_normalized("NFKC", text):
            text = unicodedata.ucd_3_2_0.normalize("NFKC", text)
        text = UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", text).replace("\ufe0f", " ")
    return text.replace("\0", " ")
