"""The bytes that each token stands for, whatever kind of tokenizer it comes from."""

import re
from typing import Any

_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")

# Byte-level BPE spells printable bytes as themselves and the others as U+0100 onward.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + index): byte
    for index, byte in enumerate(byte for byte in range(0x100) if byte not in _PRINTABLE)
}


class Vocabulary:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        # Decoding after another token keeps the leading space that decoders strip.
        self._lead: list[int] = tokenizer.encode("a", add_special_tokens=False)
        self._lead_length = len(self._decode(self._lead))
        self._bytes: dict[int, bytes] = {}
        self._labels: dict[int, str] = {}

    def bytes_of(self, token: int) -> bytes:
        if token not in self._bytes:
            self._bytes[token] = self._look_up(token)
        return self._bytes[token]

    def label(self, token: int) -> str:
        if (label := self._labels.get(token)) is None:
            text = self.bytes_of(token).decode(errors="surrogateescape")
            label = _ESCAPED_BYTE.sub(lambda byte: f"<0x{ord(byte[0]) & 0xFF:02X}>", text)
            label = self._labels[token] = label or f"<{token}>"
        return label

    def _look_up(self, token: int) -> bytes:
        piece = self._tokenizer.convert_ids_to_tokens(token)
        if piece is None:  # a row that only pads the model's vocabulary
            return b""
        if byte := _BYTE_TOKEN.fullmatch(piece):
            return bytes.fromhex(byte[1])
        text = self._decode([*self._lead, token])[self._lead_length :]
        if "\ufffd" in text and all(letter in _BYTE_OF for letter in piece):
            return bytes(_BYTE_OF[letter] for letter in piece)
        return text.encode()

    def _decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False))
