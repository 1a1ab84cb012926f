"""A chat's title: at first the key phrase of its first message, and later the model's own.

The key phrase is the sentence that asks for something, without its greeting and courtesies:

    "Hi! My bread is always dense. Could you please explain how yeast works? Thanks."
    gives "How yeast works"

The phrases below are English and Chinese. In any other language it is the first question, or else
the first sentence. Widths count a Chinese character as two.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

from app.chats.text import one_line
from app.engine.events import Event, Finished, Stage
from app.engine.jobs import Generate, Prompt, Report, Task
from app.engine.options import Speculation
from app.messages import Attachment, Message
from app.words import UNSPACED

if TYPE_CHECKING:
    from app.engine.scheduler import Scheduler

WIDEST = 48
WIDEST_FROM_MODEL = 60
MOST_WORDS_FROM_MODEL = 7  # it is asked for five; a longer one is usually the start of an answer
FITS_SIDEBAR = 30  # a whole message this short is its own title
_READ_AT_EACH_END = 300  # characters of a long message: a request comes first or last

_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_FENCE_OR_MARKER = re.compile(r"^[ \t]*(?:```.*|[#>*-]+[ \t])", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[a-z\d)\"”][.!?:])\s+|(?<=[。！？；：])|\n")
_CLAUSE_END = re.compile(
    r"(?<=\w{2})[,;]\s|[，、（]|\s\(|\s[-–—]\s"
    r"|\s(?=(?:and|but|so|because|that|which|who|when|while|with|without|using|for|in|on|to)\s)"
)
_COURTESY = re.compile(
    r"""(?:(?:hi|hello|hey|good\ (?:morning|afternoon|evening))(?:\ there)?[,.!]
    |(?:ok|okay|so|now|also|sorry|thanks|thank\ you|to\ (?:begin|start)|quick\ question)[,.!:]
    |(?:please|kindly|(?:can|could|would|will)\ you|help\ me(?:\ to|\ with|\ understand)?
      |i(?:\ would|['’]d)\ like(?:\ you)?\ to(?:\ know)?|i\ (?:want|need)(?:\ you)?\ to(?:\ know)?
      |i(?:\ am|['’]m)\ trying\ to|i\ (?:was|am)\ wondering(?:\ if\ you\ could)?
      |i\ need(?:\ some)?\ help(?:\ with)?|(?:tell|show|give)\ me(?:\ about)?|explain(?:\ to\ me)?
      |do\ you\ know)(?=\ )
    |(?:你好|您好|嗨|谢谢)[，,！!。]|请问|请你?(?![假求客教])|麻烦你?|你?能不能|你?能否|你可以|你能|可以(?=[帮为给])
    |并?[帮给为]我|告诉我|我想(?:知道|问一?下?|了解一?下?)|我希望你能?|(?:解释|介绍|讲述)一下
    )[\s，,]*""",
    re.IGNORECASE | re.VERBOSE,
)
_ROLE = re.compile(
    r"(?:you are|you're|act as|imagine|suppose|pretend)\b|你是|扮演|假如你|假设你|如果你是|想象",
    re.IGNORECASE,
)
_REQUEST = re.compile(
    r"(?:write|draft|compose|create|make|develop|describe|summari[sz]e|translate|rewrite|edit|fix"
    r"|compare|list|plan|suggest|recommend|prove|solve|find|convert|review)\b|写|翻译|总结|推荐",
    re.IGNORECASE,
)
_WRITE_A = re.compile(r"(?:write|draft|compose|create|make|develop)(?: me)? an? ", re.IGNORECASE)
_FUNCTION_WORDS = re.compile(
    r"\b(?:what|which|when|where|could|would|should|does|this|that|these|with|from|your|about)\b",
    re.IGNORECASE,
)


def key_phrase(text: str, attachments: Sequence[Attachment] = ()) -> str:
    """If the message has no text, it is the name of its first file."""
    ends = _both_ends(text.strip(), 5 * _READ_AT_EACH_END)
    prose = _CODE.sub("\n", ends)
    prose = _FENCE_OR_MARKER.sub("", prose if prose.strip() else ends)
    whole = one_line(prose) or one_line(ends)
    if not whole:
        return shortened(one_line(attachments[0].name)) if attachments else ""
    if _width(whole) <= FITS_SIDEBAR:
        return whole
    sentences = [each for each in map(one_line, _SENTENCE_END.split(prose)) if each]
    phrase, _ = max(map(_rated, sentences or [whole]), key=lambda rated: rated[1])
    return _up_to_a_clause(phrase or whole)


def speaks_for_itself(message: Message, title: str) -> bool:
    """The title is the whole message, and the sidebar can show all of it."""
    is_short = _width(title) <= FITS_SIDEBAR and title == one_line(message.text[:1000])
    return is_short and not message.attachments


def shortened(text: str) -> str:
    if len(kept := _fitting(text)) == len(text):
        return text
    space = text.rfind(" ", len(kept) // 2, len(kept) + 1)
    return (text[:space] if space > 0 else kept).rstrip(" ,;:，、") + "…"


def naming_task(message: Message) -> Task:
    """Ends in `Done` with a title, which is empty if the model's was of no use.

    It runs on a scratch scheduler, so no chat leaves the prefix cache and the budget learns nothing
    from it. It reads its prompt in small steps, and gives way to any other job after the next step.
    """
    names = ", ".join(each.name for each in message.attachments[:3])
    text = one_line(f"{_both_ends(message.text, _READ_AT_EACH_END)} {names}")

    def run(scheduler: "Scheduler", report: Report) -> str:
        from app.engine.generation import Request

        job = Generate(_prompt(text), speculation=Speculation(False), max_tokens=48, stop=("\n",))
        heard: list[Event] = []
        scratch = scheduler.scratch()
        scratch.chunk_limit = 16
        scratch.run([Request(0, job, heard.append)], lambda: report(Stage("naming"), None))
        end = heard[-1]
        return usable(end.text, text) if isinstance(end, Finished) and end.reason == "stop" else ""

    return Task(run, yields=True)


def usable(written: str, message: str) -> str:
    """The model's title, tidied, if it is short and two in five of its words are the message's.

    A small model often answers the message instead, copies an example, or changes the language.
    """
    title = one_line(written).replace("`", "").strip(" \"'“”‘’「」《》*#.。:：")
    words, known = _stems(title), set(_stems(message))
    is_grounded = 5 * sum(word in known for word in words) >= 2 * len(words)
    is_sound = "\ufffd" not in title and 3 * len(set(words)) > 2 * len(words)  # not going round
    is_short = _width(title) <= WIDEST_FROM_MODEL and len(title.split()) <= MOST_WORDS_FROM_MODEL
    return title if is_grounded and is_sound and is_short else ""


def _prompt(text: str) -> Prompt:
    """The reply is begun for the model, which keeps one that always reasons from doing so."""
    if re.search("[\u4e00-\u9fff]", text):
        ask, lead = "为这条消息起一个简短的标题。\n消息：{}", "标题："
        examples = {
            "我做的面包总是很硬，请问是哪里出了问题？": "面包太硬的原因",
            "你是一名导游。请帮我安排京都三天的行程。": "京都三日行程",
        }
    else:
        ask, lead = (
            "Give this message a title of 2 to 5 words, in its language.\nMessage: {}",
            "Title:",
        )
        examples = {
            "My bread always comes out hard. What am I doing wrong?": " Fixing hard bread",
            "You are a guide. Please plan three days in Kyoto for me.": " Three days in Kyoto",
        }
    messages = []
    for said, title in (examples | {text: ""}).items():
        messages += [Message.of("user", ask.format(said)), Message.of("assistant", lead + title)]
    return Prompt(tuple(messages), thinking=False, continue_last=True)


def _rated(sentence: str) -> tuple[str, int]:
    """The sentence without its courtesies, and how likely it is to be the request."""
    phrase = sentence
    if _ROLE.search(phrase[:12]):  # "You are a chef, please plan a menu" asks in its second half
        clauses = re.finditer(r"[,，]\s*", phrase)
        asking = (each.end() for each in clauses if _COURTESY.match(phrase, each.end()))
        phrase = phrase[next(asking, 0) :]
    while courtesy := _COURTESY.match(phrase):
        phrase = phrase[courtesy.end() :]
    was_courteous = phrase != sentence
    asks = was_courteous or phrase.endswith(("?", "？")) or bool(_REQUEST.match(phrase))
    phrase = phrase.rstrip(" .:;。：；" + ("?？吗" if was_courteous else ""))
    if _width(phrase) > FITS_SIDEBAR and (verb := _WRITE_A.match(phrase)):
        phrase = phrase[verb.end() :]
    if (
        not sentence.startswith(phrase)
        and (first := phrase.partition(" ")[0]).isalpha()
        and first.islower()
    ):
        phrase = phrase[0].upper() + phrase[1:]
    if (
        len(_stems(phrase)) < 2 or _width(phrase) < 10
    ):  # "Any ideas?" says nothing about the subject
        return phrase, -2 + bool(phrase)
    return phrase, 2 if asks else 0 if _ROLE.search(phrase[:12]) else 1


def _up_to_a_clause(phrase: str) -> str:
    fitting = len(_fitting(phrase))
    if fitting == len(phrase):
        return phrase
    ends = (each.start() for each in _CLAUSE_END.finditer(phrase[: fitting + 12]))
    end = max((each for each in ends if fitting // 3 <= each <= fitting), default=None)
    return shortened(phrase) if end is None else phrase[:end]


def _stems(text: str) -> list[str]:
    """The first five letters of each word but the shortest; in Chinese, each pair of characters."""
    pairs = [run[at : at + 2] for run in UNSPACED.findall(text) for at in range(len(run) - 1)]
    words = re.findall(r"\w{4,}|[A-Z\d]{2,}", _FUNCTION_WORDS.sub(" ", UNSPACED.sub(" ", text)))
    return pairs + [word.casefold().removesuffix("s")[:5] for word in words]


def _both_ends(text: str, each: int) -> str:
    return text if len(text) <= 2 * each else f"{text[:each]}\n…\n{text[-each:]}"


def _fitting(text: str) -> str:
    kept = text[:WIDEST]
    while _width(kept) > WIDEST:
        kept = kept[:-1]
    return kept


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text)
