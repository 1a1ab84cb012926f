"""How much the app takes in. Each limit is far above real use, and is listed in docs/data.md."""

from app.errors import UserError

MESSAGE_CHARS = 10_000_000
ATTACHMENTS_PER_MESSAGE = 100
ATTACHMENT_BYTES = 100_000_000
ATTACHMENT_CHARS = 10_000_000
PDF_PAGES = 5_000
PDF_PAGE_BYTES = 20_000_000  # of drawing instructions, unpacked
PDF_SECONDS = 120
IMPORT_BYTES = 4_000_000_000  # the JSON of one file or archive, unpacked
IMPORTED_CHAT_CHARS = 200_000_000
IMPORTED_CHAT_VALUES = 10_000_000
IMPORT_SKIPPED_DEPTH = 100_000  # nesting up to which one chat can still be skipped
TITLE_CHARS = 500
QUERY_CHARS = 200


def check_message(text: str, attachments: int = 0) -> None:
    if len(text) > MESSAGE_CHARS:
        raise UserError(
            f"The message has {len(text):,} characters and the limit is {MESSAGE_CHARS:,}. "
            "Send it in parts."
        )
    if attachments > ATTACHMENTS_PER_MESSAGE:
        raise UserError(
            f"The message has {attachments:,} attachments and the limit is "
            f"{ATTACHMENTS_PER_MESSAGE}. Remove some."
        )
