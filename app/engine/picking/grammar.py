"""Picking under a grammar, through llguidance.

A *mask* is the set of tokens that the grammar allows after some text. Each row is picked under the
mask of its own path, a guess outside its mask never takes a row, and where the mask holds one token
that token is a guess that cannot be wrong. A thinking model is free until its reasoning ends.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import llguidance.hf
import mlx.core as mx
import numpy as np
from llguidance import LLMatcher, LLTokenizer
from numpy.typing import NDArray

from app.engine.drafters.protocol import Candidates, TokenPath
from app.engine.jobs import Generate
from app.engine.model.language_model import Feed, LanguageModel
from app.engine.options import Sampling
from app.engine.picking import host
from app.engine.picking.picker import HostPicker, Picks, finite_row
from app.engine.picking.schema import schema_grammar
from app.engine.picking.tool_grammar import tool_grammar
from app.engine.text.stream import ReplyText
from app.engine.tree.builder import DraftTree, Limits, Sources
from app.errors import UserError
from app.i18n import _

_FORCED_BYTES_CHANCE = 0.7  # that the model spells forced bytes with their longest first token
_GAP = ("\n", "\n\n")  # what may stand between the reasoning and the answer


def grammar_of(job: Generate, text: ReplyText, grammars: "Grammars") -> str | None:
    """What the reply's answer must match, in llguidance's Lark."""
    if job.enforces_calls and text.tool_format:
        return tool_grammar(job, text.tool_format, text.may_open, grammars.controls)
    return None if job.schema is None else schema_grammar(job.schema)


class Grammars:
    """A model's vocabulary as llguidance wants it, made at first use since that takes a second."""

    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        self.stop_tokens = sorted(model.tokenizer.eos_token_ids)

    @cached_property
    def words(self) -> LLTokenizer:
        tokenizer = self._model.tokenizer._tokenizer  # it refuses mlx-lm's wrapper
        size = max(self._model.vocab_size, len(tokenizer))
        try:
            return llguidance.hf.from_tokenizer(tokenizer, size, self.stop_tokens)
        except ValueError as error:
            text = _("This model's tokenizer cannot follow a schema: {error}")
            raise UserError(text.format(error=error)) from error

    @cached_property
    def controls(self) -> dict[str, int]:
        """The tokens that llguidance takes for no text, by how they are written."""
        added = self._model.tokenizer.added_tokens_decoder.items()
        return {each.content: token for token, each in added if self.words.is_special_token(token)}

    def encode(self, text: str) -> list[int]:
        return list(self._model.tokenizer.encode(text, add_special_tokens=False))


class Masks:
    """The masks after the text so far, and after any guessed path beyond it."""

    name = "grammar"

    def __init__(self, words: LLTokenizer, grammar: str) -> None:
        self._words = words
        self._matcher = LLMatcher(words, grammar, log_level=0)
        self._at: TokenPath = ()  # the guesses that the matcher has consumed
        self._masks: dict[TokenPath, bytes] = {}
        self._check()

    def after(self, path: TokenPath) -> bytes:
        """One bit a token. Every step of `path` must be allowed."""
        if path not in self._masks:
            self._masks[path] = self._move_to(path).compute_bitmask()
            self._check()
        return self._masks[path]

    def allows(self, path: TokenPath, token: int) -> bool:
        return bool(self.after(path)[token >> 3] >> (token & 7) & 1)

    def candidates(self, path: TokenPath) -> Candidates:
        matcher = self._move_to(path)
        if forced := matcher.compute_ff_tokens():
            return [(forced[0], 1.0)]
        likely = self._words.tokenize_bytes(matcher.compute_ff_bytes())
        return [(likely[0], _FORCED_BYTES_CHANCE)] if likely else ()

    def take(self, token: int) -> None:
        """The reply has written this."""
        self._move_to((token,))
        self._at = ()
        self._masks = {path[1:]: mask for path, mask in self._masks.items() if path[:1] == (token,)}

    def take_text(self, text: str) -> None:
        tokens = self._words.tokenize_str(text)
        if self._matcher.try_consume_tokens(tokens) < len(tokens):
            raise UserError(_("The reply so far does not follow the schema. Regenerate it."))

    def _move_to(self, path: TokenPath) -> LLMatcher:
        shared = 0
        while shared < min(len(path), len(self._at)) and path[shared] == self._at[shared]:
            shared += 1
        if shared < len(self._at):
            self._matcher.rollback(len(self._at) - shared)
        if shared < len(path):
            self._matcher.consume_tokens(list(path[shared:]))
        self._at = path
        return self._matcher

    def _check(self) -> None:
        """After an error the mask allows only the end token, which would look like success."""
        if self._matcher.is_error():
            cause = self._matcher.get_error().partition("\n")[0]
            text = _("The schema is too complex to enforce: {cause:.200}. Simplify it.")
            raise UserError(text.format(cause=cause))


class GrammarPicker(HostPicker):
    """On a GPU too, since the mask of a row depends on Python's state and not on the graph."""

    def __init__(
        self,
        sampling: Sampling,
        tokens: Sequence[int],
        grammars: Grammars,
        grammar: str,
        text: ReplyText,
    ) -> None:
        super().__init__(sampling, tokens)
        self._grammars, self._text = grammars, text
        self._masks = Masks(grammars.words, grammar)
        self._taken = len(tokens)
        self._is_free = text.is_reasoning
        # Until the grammar has taken a token, these may come instead: an opening tag, or a gap.
        self._opener = grammars.encode(text.opener) if text.opener else []
        self._instead = self._opener[:1]
        self._must_write = list(self._opener) if text.must_reason else []
        if not self._is_free:
            self._masks.take_text(text.answer)

    def new_tree(self, label: Callable[[int], str], sources: Sources, limits: Limits) -> DraftTree:
        self._follow_text()
        if not self._is_bound or self._instead:
            return super().new_tree(label, sources, limits)
        usual, allows = self._bias(), self._masks.allows

        def bias(path: TokenPath, token: int) -> float:
            return allows(path, token) and (usual(path, token) if usual else 1.0)

        sources = sources._replace(grammar=self._masks)
        return DraftTree(self._tokens[-1], label, sources, limits, bias)

    def prepare(self, logits: mx.array, feed: Feed, tree: DraftTree) -> Picks:
        logits = logits.astype(mx.float32)

        def after(row: int) -> int:
            """Rows come in the order of the accepted path, so the text so far is this row's."""
            self._follow_text()
            penalised = self._penalties.on_host(finite_row(logits, row))
            masked = np.where(self._allowed()[: len(penalised)], penalised, -np.inf)
            return host.pick(masked, self.sampling, self.seed, len(self._tokens))

        return Picks([logits], after)

    @property
    def _is_bound(self) -> bool:
        return not (self._is_free or self._must_write)

    def _allowed(self) -> NDArray[np.uint8]:
        if self._is_bound:
            allowed = np.unpackbits(
                np.frombuffer(self._masks.after(()), np.uint8), bitorder="little"
            )
            allowed[self._instead] = 1
            return allowed
        allowed = np.full(self._grammars.words.vocab_size, not self._must_write, np.uint8)
        # A reply must not end before its answer.
        allowed[self._must_write[:1] or self._grammars.stop_tokens] = bool(self._must_write)
        return allowed

    def _follow_text(self) -> None:
        """Takes in the token that was picked last."""
        if self._taken == len(self._tokens):
            return
        self._taken, token = len(self._tokens), self._tokens[-1]
        if self._is_bound and self._masks.allows((), token):
            self._instead = []
            self._masks.take(token)
        elif self._is_bound and not self._opener:  # the gap
            self._instead = []
        elif not self._is_free:  # the opening tag, which is written whole once it is begun
            self._opener = self._must_write = self._opener[1:]
            self._is_free = not self._opener
        elif not self._text.is_reasoning:
            self._is_free = False
            self._masks.take_text(self._text.answer)
            gaps = [] if self._text.answer else map(self._grammars.encode, _GAP)
            self._instead = [gap[-1] for gap in gaps]
