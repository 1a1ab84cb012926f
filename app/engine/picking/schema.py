"""From a JSON schema to a grammar, or to a refusal that names the keyword. Imports no MLX."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from app.errors import UserError
from app.i18n import _

MAX_SCHEMA_CHARS = 100_000
# Fixed spacing about doubles the share of tokens that are forced, and rules out endless newlines.
_FIXED_SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_FREE_SPACING = {"whitespace_pattern": r" |\n[ \t]{0,40}"}
_LIMITS_FIRST_KEY = {"required", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"}


def check_schema(schema: str) -> None:
    """Raises a UserError unless replies can be made to follow this schema."""
    schema_grammar(schema)


@lru_cache(maxsize=32)
def schema_grammar(schema: str) -> str:
    """In llguidance's Lark."""
    rule, parsed = json_rule(schema), json.loads(schema)
    # A model that wants to indent writes a lone "{". If it may not, and any key may follow, it
    # writes a junk key such as "". So it keeps its own spacing there, where little is forced.
    return f"start: {_rule(parsed, _FREE_SPACING) if _begins_with_any_key(parsed) else rule}"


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
        rule = _rule(parsed, _FIXED_SPACING)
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


def _rule(schema: dict[str, Any], spacing: Mapping[str, object]) -> str:
    return f"%json {json.dumps(schema | {'x-guidance': spacing}, allow_nan=False)}"


def _begins_with_any_key(schema: dict[str, Any]) -> bool:
    if schema.get("type") == "array":
        return isinstance(items := schema.get("items", {}), dict) and _begins_with_any_key(items)
    return (
        schema.get("type", "object") == "object"
        and schema.get("additionalProperties") is not False
        and not any(map(schema.get, _LIMITS_FIRST_KEY))
    )


def _cause(report: str) -> str:
    """llguidance's own words, without the grammar that it quotes or the options that it advises."""
    cause = report.partition("\n   1 |")[0].rpartition("JSON schema: ")[2].partition(". Enable")[0]
    return " ".join(cause.replace("regex parse error", "in the pattern").split())[:250]
