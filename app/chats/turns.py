"""From a branch of messages to the turns that the engine takes."""

from collections.abc import Sequence

from app.chats.records import Attachment, Message, Reply
from app.chats.text import fenced, well_formed
from app.engine.jobs import Turn


def user_content(text: str, attachments: Sequence[Attachment] = ()) -> str:
    """The files come first, so that the question is the last thing that the model reads."""
    files = [f"File: {file.name}\n{fenced(file.text)}" for file in attachments]
    return well_formed("\n\n".join([*files, text] if text else files))


def with_reasoning_tag(text: str, reply: Reply | None) -> str:
    """Puts back the opening tag that the template wrote, so the text stands on its own."""
    return f"<think>\n{text}" if text and reply and reply.in_reasoning else text


def to_turns(messages: Sequence[Message], system_prompt: str = "") -> tuple[Turn, ...]:
    turns = [Turn("system", well_formed(system_prompt))] if system_prompt.strip() else []
    for run in _runs(messages):
        contents = (_content(messages[index]) for index in run)
        turns.append(Turn(messages[run[0]].role, "\n\n".join(contents)))
    return tuple(turns)


def dropped_messages(messages: Sequence[Message], dropped_turns: int) -> int:
    """How many leading messages the engine left out when it dropped that many turns."""
    runs = _runs(messages)
    if not dropped_turns:
        return 0
    return runs[dropped_turns][0] if dropped_turns < len(runs) else len(messages)


def _content(message: Message) -> str:
    return user_content(with_reasoning_tag(message.text, message.reply), message.attachments)


def _runs(messages: Sequence[Message]) -> list[list[int]]:
    """The messages of each turn. Many templates refuse two turns in a row from one speaker."""
    runs: list[list[int]] = []
    for index, message in enumerate(messages):
        if not message.text and not message.attachments:
            continue
        if runs and messages[runs[-1][0]].role == message.role:
            runs[-1].append(index)
        else:
            runs.append([index])
    return runs
