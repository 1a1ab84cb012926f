"""How much the app takes in. Each limit is listed in docs/data.md or docs/attachments.md."""

from app.errors import UserError
from app.i18n import _

MESSAGE_CHARS = 10_000_000
ATTACHMENTS_PER_MESSAGE = 100
ATTACHMENT_BYTES = 100_000_000
ATTACHMENT_CHARS = 10_000_000
ATTACHMENT_UNPACKED_BYTES = 250_000_000  # of a document that is a zip archive
ATTACHMENT_MEMORY_BYTES = 1_000_000_000  # of the process that reads it
ATTACHMENT_SECONDS = 60  # to read the largest; a small file gets less
PDF_PAGES = 5_000
IMPORT_BYTES = 4_000_000_000  # the JSON of one file or archive, unpacked
IMPORTED_CHAT_CHARS = 200_000_000
IMPORTED_CHAT_PICTURE_BYTES = 500_000_000
IMPORTED_CHAT_VALUES = 10_000_000
IMPORT_SKIPPED_DEPTH = 100_000  # nesting up to which one chat can still be skipped
TITLE_CHARS = 500
QUERY_CHARS = 200
LAST_SECOND = 32_503_680_000  # of a stored time: the year 3000


def check_message(text: str, attachments: int = 0) -> None:
    if len(text) > MESSAGE_CHARS:
        problem = _(
            "The message has {n:,} characters and the limit is {limit:,}. Send it in parts."
        )
        raise UserError(problem.format(n=len(text), limit=MESSAGE_CHARS))
    if attachments > ATTACHMENTS_PER_MESSAGE:
        problem = _("The message has {n:,} attachments and the limit is {limit}. Remove some.")
        raise UserError(problem.format(n=attachments, limit=ATTACHMENTS_PER_MESSAGE))
