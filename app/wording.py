"""The engine's codes, put into words: stages, problems and the reasons for a round's size."""

from app.engine.events import Excerpt, Option, Problem, Reason, ReplyStats, Round, Stage
from app.i18n import _, ngettext


def stage(stage: Stage) -> str:
    return {
        "starting": _("Starting the engine"),
        "opening": _("Opening the model"),
        "waiting_for_copy": _("Waiting for another KFlash Chat to quantize this model"),
        "quantizing": _("Quantizing to {bits} bits, once"),
        "reading_tokenizer": _("Reading the tokenizer"),
        "preparing": _("Preparing the weights"),
        "reading_weights": _("Reading the weights"),
        "checking": _("Checking the model"),
        "loading_drafter": _("Loading the drafter"),
        "warming_up": _("Warming up"),
        "timing_mode": _("{case}: timing KFlash {mode}"),
        "checking_wide": _("{case}: checking {rows} rows"),
        "timing_passes": _("Timing the model"),
        "looking": _("Looking at the picture"),
        "importing": _("Importing chats"),
        "naming": _("Naming the chat"),
    }[stage.code].format(**stage.values)


def problem(problem: Problem) -> str:
    if problem.code in ("kernels", "stored_file"):  # worded where it arose
        return str(problem.values["detail"])
    return {
        "no_trees": _("This model decodes plainly, without KFlash: {cause}."),
        "untested_family": _(
            "KFlash has not been tested on {family} models. This one passed a short check; "
            "if long replies go wrong, switch KFlash off."
        ),
        "self_check_ignored": _(
            "KFlash is in use although this model failed its check (it scored {score:.2f}, and "
            "the limit is {limit:.2f}). Replies may be worse than without KFlash."
        ),
        "no_template": _("This model has no chat template, so its replies may ramble."),
        "copy_unsaved": _(
            "The quantized copy of {name} could not be saved in {folder} ({cause}), so loading "
            "will be slow until there is room for it there."
        ),
        "copy_remade": _("The quantized copy of {name} was damaged, so it was made again."),
        "unused_accelerators": _(
            "This Mac’s GPU has neural accelerators that are not in use, so replies are slower "
            "than they could be. They need macOS 26.2 or later, and the macOS 26 edition of "
            "KFlash Chat."
        ),
        "drafter_failed": _(
            "The drafter {name} is not used: {cause}. KFlash goes on with lookup and recycling."
        ),
        "drafter_rarely_right": _(
            "The drafter {name} is almost never accepted, so it may not belong to this model. "
            "KFlash relies on lookup and recycling while that lasts."
        ),
    }[problem.code].format(**problem.values)


def only_part(name: str, excerpt: Excerpt) -> str:
    if not excerpt.spans:
        text = _("{name} does not fit the model’s context, and there is no room for any of it.")
    elif excerpt.pages:
        text = ngettext(
            "{name} does not fit the model’s context, so only passages from page {pages} are read.",
            "{name} does not fit the model’s context, so only passages from pages {pages} are "
            "read.",
            len(excerpt.pages),
        )
    else:
        text = ngettext(
            "{name} does not fit the model’s context, so only {count} passage is read.",
            "{name} does not fit the model’s context, so only {count} passages are read.",
            len(excerpt.spans),
        )
    return text.format(name=name, pages=page_list(excerpt.pages), count=len(excerpt.spans))


def page_list(pages: tuple[int, ...]) -> str:
    """As in "1, 17–19, 60"."""
    firsts = (page for page in pages if page - 1 not in pages)
    lasts = (page for page in pages if page + 1 not in pages)
    runs = zip(firsts, lasts, strict=False)
    return ", ".join(f"{first}–{last}" if last > first else str(first) for first, last in runs)


def not_speculating(stats: ReplyStats) -> str:
    """A few words for a reply in which KFlash was on and hardly checked a guess; else empty."""
    if stats.plain_reason is None:
        return ""
    return _("KFlash is not speculating: {why}").format(why=why_plain(stats.plain_reason))


def why_plain(reason: Reason) -> str:
    return {
        "no_guesses": _("there are no guesses to check"),
        "costly": _("checking guesses is too slow here"),
        "fixed": _("the tree is fixed at one row"),
        "unsupported": _("this model cannot check guesses"),
    }.get(reason, _("the guesses are too unlikely"))


def reason(round_: Round) -> str:
    """Why the round had its size, for the JSON Lines export. It is English in every language."""
    if round_.recorded_reason:
        return round_.recorded_reason
    if round_.reason == "off":
        return "KFlash is off: one token a round."
    if round_.reason == "unsupported":
        return "This model decodes plainly, without KFlash."
    if not round_.options:  # its tree was dropped from the recording
        return ""
    size = "Plain decoding" if round_.rows == 1 else f"{round_.rows} rows"
    return f"{size}: {_why_this_size(round_)}."


def _why_this_size(round_: Round) -> str:
    if round_.reason == "fixed":
        best = max(round_.options, key=lambda option: option.score).rows
        if best == round_.rows:
            return "the tree size is fixed in settings"
        return f"the tree size is fixed in settings; the budget would take {best}"
    if round_.reason == "trial":
        return "trying this size to measure what it costs"
    if round_.reason == "under_way":
        return "this pass was under way before the tree was built"
    if round_.shares:
        rows = sum(share.rows for share in round_.shares)
        return f"its share of {rows} rows for {len(round_.shares)} replies"
    if len(round_.options) == 1:
        return "there are too few guesses for a larger pass"
    return _trade(round_.options, round_.rows, round_.rate)


def _trade(options: tuple[Option, ...], rows: int, rate: float) -> str:
    """Sets the chosen size against the best larger one, or else against the next smaller."""
    chosen = next(option for option in options if option.rows == rows)
    if larger := [option for option in options if option.rows > rows]:
        low, high = chosen, max(larger, key=lambda option: option.score)
        text = "going to {high} would add {gain:.2f} tokens for {ms:.1f} ms, worth {worth:.2f}"
    else:
        low, high = options[-2], chosen
        text = "going up from {low} adds {gain:.2f} tokens for {ms:.1f} ms, worth {worth:.2f}"
    gain, ms = high.expected - low.expected, max(0.0, high.cost_ms - low.cost_ms)
    return text.format(low=low.rows, high=high.rows, gain=gain, ms=ms, worth=rate * ms)
