"""Reads a block drafter's config.json, in each publisher's spelling. Imports no MLX."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from app.engine.drafters.protocol import DrafterError
from app.i18n import _

Json = dict[str, Any]
Kind = Literal["dflash", "dflash2", "dspark", "lilicorr"]

_KINDS: dict[str, Kind] = {
    "DFlashDraftModel": "dflash",
    "DFlash2DraftModel": "dflash2",
    "LiLiCorrDraftModel": "lilicorr",
}
_DRAFTER_WORDS = ("dflash", "dspark", "lilicorr", "eagle", "draftmodel")

# Each of these changes the arithmetic without changing a tensor's shape. Ignoring one would raise
# no error and only draft badly, so any value but those listed is refused.
_SUPPORTED: dict[str, tuple[object, ...]] = {
    "attention_bias": (False,),
    "attention_mode": ("gqa",),
    "attention_value_scale": (1,),
    "causal_head": (False,),
    "fc_layernorm": (False,),
    "hidden_act": ("silu",),
    "log_snr_conditioning": (False,),
    "markov_head_type": ("vanilla",),
    "partial_rotary_factor": (1,),
    "projector_type": ("dspark", "lilicorr"),
    "rope_is_neox_style": (True,),
    "rope_type": ("default", "linear", "llama3", "yarn"),
    "speculators_model_type": (),
    "target_hidden_reduction": (False,),
}
_OTHER_LAYERS = ("gemma", "qwen3_5", "qwen35")

LayerCount = Annotated[int, Field(gt=0, le=128)]


class Reach(NamedTuple):
    """Which keys a layer's queries see."""

    window: int | None
    causal: bool

    def first_key(self, position: int) -> int:
        """The oldest key that a block starting at `position` sees."""
        return max(0, position - self.window + 1) if self.window else 0


class BlockConfig(BaseModel):
    """Fields are named as in config.json."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    kind: Kind
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: LayerCount
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt
    head_dim: PositiveInt
    rms_norm_eps: PositiveFloat = 1e-6
    rope_theta: PositiveFloat
    rope_scaling: Json
    layer_types: tuple[Literal["full_attention", "sliding_attention"], ...] = ()
    sliding_window: PositiveInt | None = None
    is_causal: bool | None = None
    attention_sink_bias: bool = False

    vocab_size: PositiveInt | None = None
    draft_vocab_size: PositiveInt | None = None
    num_target_layers: NonNegativeInt = 0  # 0: not stated
    target_layer_ids: tuple[NonNegativeInt, ...] = Field(min_length=1)
    mask_token_id: NonNegativeInt
    block_size: int = Field(default=16, ge=2, le=128)
    sample_from_anchor: bool
    has_embed_tokens: bool = False
    has_lm_head: bool = False
    input_embedding_scale: float = 1.0
    output_multiplier: float = 1.0
    final_logit_softcapping: PositiveFloat | None = None

    conv_kernel_size: NonNegativeInt = 0  # 0: no convolutions
    conv_group_size: PositiveInt = 16
    selector_rank: PositiveInt = 256
    selector_top_k: PositiveInt = 16
    markov_rank: NonNegativeInt = 0

    lilicorr_candidate_topk: int = Field(default=8, ge=2)
    lilicorr_hidden_size: PositiveInt = 1024
    lilicorr_num_layers: LayerCount = 2
    lilicorr_num_heads: PositiveInt = 8
    lilicorr_mlp_ratio: PositiveFloat = 2.0
    lilicorr_factor_dim: PositiveInt = 1024
    lilicorr_vector_eps: PositiveFloat = 1e-4
    lilicorr_logit_scale: float = 8.0

    @model_validator(mode="after")
    def _check_layers(self) -> Self:
        if self.layer_types and len(self.layer_types) != self.num_hidden_layers:
            raise ValueError("layer_types does not list every layer")
        if "sliding_attention" in self.layer_types and self.sliding_window is None:
            raise ValueError("sliding layers need a sliding_window")
        return self

    @property
    def slots(self) -> int:
        """How many tokens ahead one pass predicts."""
        return self.block_size if self.sample_from_anchor else self.block_size - 1

    @property
    def candidates_per_slot(self) -> int:
        return self.lilicorr_candidate_topk if self.kind == "lilicorr" else self.selector_top_k

    @property
    def reaches(self) -> tuple[Reach, ...]:
        """One a layer. Unless the config says, sliding layers are causal and full ones are not."""
        sliding = [kind == "sliding_attention" for kind in self.layer_types]
        return tuple(
            Reach(
                self.sliding_window if slides else None,
                slides if self.is_causal is None else self.is_causal,
            )
            for slides in sliding or [False] * self.num_hidden_layers
        )


def is_block_drafter(config: Json) -> bool:
    """Whether this drafts from a target's hidden states, even in a variant that we refuse."""
    name = _architecture(config).lower()
    marked = "dflash_config" in config or "speculators_model_type" in config
    return marked or any(word in name for word in _DRAFTER_WORDS)


def parse_config(config: Json) -> BlockConfig:
    """Raises DrafterError for a damaged config or a variant that is not supported."""
    flat = _flatten(config)
    _refuse_variants(flat)
    kind = _kind(flat)
    derived = {
        "is_causal": flat.get("causal"),
        "sliding_window": flat.get("swa_window_size"),
        "has_lm_head": flat.get("has_own_lm_head", False),
        "sample_from_anchor": kind == "dspark",
    }
    if kind == "dspark" and not flat.get("markov_rank"):
        kind = "dflash"  # DeepSpec publishes plain DFlash drafters in its DSpark layout
    try:
        parsed = BlockConfig.model_validate(derived | flat | {"kind": kind})
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{part}: " for part in first["loc"][:1])
        text = _("its config.json is damaged ({cause})")
        raise DrafterError(text.format(cause=where + first["msg"])) from error
    if parsed.draft_vocab_size not in (None, parsed.vocab_size):
        raise DrafterError(_("drafters with a reduced vocabulary are not supported"))
    return parsed


def misfit(drafter_config: Json, target_config: Json) -> str | None:
    """Why this drafter cannot serve this target, as a clause with no full stop; None if it can."""
    try:
        drafter = parse_config(drafter_config)
    except DrafterError as error:
        return str(error)
    target = target_config | _section(target_config, "text_config", "llm_config")
    hidden, vocabulary = target.get("hidden_size"), target.get("vocab_size")
    layers = _layer_count(target)
    if not (isinstance(hidden, int) and isinstance(vocabulary, int) and layers):
        return _("the model's config.json does not state its sizes")
    other_width = _("it was made for a model with a hidden size of {wanted}, not {found}")
    other_vocabulary = _("it was made for a model with a vocabulary of {wanted}, not {found}")
    other_depth = _("it was made for a model with {wanted} layers, not {found}")
    for cause, wanted, found in (
        (other_width, drafter.hidden_size, hidden),
        (other_vocabulary, drafter.vocab_size, vocabulary),
        (other_depth, drafter.num_target_layers, layers),
    ):
        if wanted and wanted != found:
            return cause.format(wanted=wanted, found=found)
    if (last := max(drafter.target_layer_ids)) >= layers:
        text = _("it reads layer {last}, but the model has only {layers} layers")
        return text.format(last=last, layers=layers)
    if drafter.mask_token_id >= vocabulary:
        return _("its mask token is outside the model's vocabulary")
    return None


def _architecture(config: Json) -> str:
    names = config.get("architectures")
    return str(names[0]) if isinstance(names, list) and names else ""


def _section(config: Json, *keys: str) -> Json:
    """The first of these objects that the config has, without its nulls."""
    found: Json = next((config[key] for key in keys if isinstance(config.get(key), dict)), {})
    return _without_nulls(found)


def _without_nulls(config: Json) -> Json:
    return {key: value for key, value in config.items() if value is not None}


def _flatten(config: Json) -> Json:
    """Newer files nest what older ones keep at the top; the nested value wins."""
    flat = _without_nulls(config) | _section(config, "dflash_config")
    rope = _section(flat, "rope_scaling") | _section(flat, "rope_parameters")
    rope_type = rope.get("rope_type", rope.get("type", "default"))
    return flat | rope | {"rope_scaling": rope, "rope_type": rope_type}


def _refuse_variants(flat: Json) -> None:
    for key, supported in _SUPPORTED.items():
        if key in flat and flat[key] not in supported:
            text = _("its variant is not supported ({key} is {value!r:.40})")
            raise DrafterError(text.format(key=key, value=flat[key]))
    names = f"{_architecture(flat)} {flat.get('model_type')}".lower()
    if any(family in names for family in _OTHER_LAYERS):
        raise DrafterError(_("its variant is not supported (its layers are not in Qwen3's style)"))


def _kind(flat: Json) -> Kind:
    name = _architecture(flat)
    if "DSpark" in name:
        return "dspark"
    if name not in _KINDS:
        text = _("its architecture, {name!r:.60}, is not a supported drafter")
        raise DrafterError(text.format(name=name))
    return _KINDS[name]


def _layer_count(target: Json) -> int:
    """Nemotron-H lists its blocks instead of counting them."""
    blocks = target.get("layers_block_type") or target.get("hybrid_override_pattern")
    count = len(blocks) if isinstance(blocks, list | str) else target.get("num_hidden_layers")
    return count if isinstance(count, int) else 0
