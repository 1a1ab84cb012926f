"""From a JSON schema to a grammar, or to a refusal that names the keyword. Imports no MLX."""

import json
from functools import lru_cache

from app.errors import UserError
from app.i18n import _

MAX_SCHEMA_CHARS = 100_000
# Fixed spacing about doubles the share of tokens that are forced, and rules out endless newlines.
_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def check_schema(schema: str) -> None:
    """Raises a UserError unless replies can be made to follow this schema."""
    schema_grammar(schema)


@lru_cache(maxsize=32)
def schema_grammar(schema: str) -> str:
    """In llguidance's Lark."""
    return f"start: {json_rule(schema)}"


def json_rule(schema: str) -> str:
    """The right-hand side of a Lark rule that matches this schema's JSON."""
    from jsonschema import Draft202012Validator, SchemaError, validators
    from llguidance import LLMatcher

    if len(schema) > MAX_SCHEMA_CHARS:
        text = _("The schema is longer than {limit:,} characters. Shorten it.")
        raise UserError(text.format(limit=MAX_SCHEMA_CHARS))
    try:
        parsed = json.loads(schema)
        if not isinstance(parsed, dict) or not isinstance(parsed.get("$schema", ""), str):
            text = _("The schema must be a JSON object, such as {example}.")
            raise UserError(text.format(example='{"type": "object"}'))
        validators.validator_for(parsed, Draft202012Validator).check_schema(parsed)
        rule = f"%json {json.dumps(parsed | {'x-guidance': _STYLE}, allow_nan=False)}"
    except RecursionError as error:
        raise UserError(_("The schema is nested too deeply. Flatten it.")) from error
    except ValueError as error:
        raise UserError(_("The schema is not valid JSON: {error}.").format(error=error)) from error
    except SchemaError as error:
        place = "/".join(map(str, error.path))
        text = _("The schema's {place:.100} is wrong: {cause:.200}.")
        raise UserError(text.format(place=place, cause=error.message)) from error
    failed, messages = LLMatcher.validate_grammar_with_warnings(f"start: {rule}")
    if failed:
        cause = _cause(messages[0])
        text = _("This schema cannot be enforced: {cause}. Remove or change that part.")
        raise UserError(text.format(cause=cause))
    return rule


def _cause(report: str) -> str:
    """llguidance's own words, without the grammar that it quotes or the options that it advises."""
    cause = report.partition("\n   1 |")[0].rpartition("JSON schema: ")[2].partition(". Enable")[0]
    return " ".join(cause.replace("regex parse error", "in the pattern").split())[:250]
