"""`kflash-chat models`: what can be downloaded, what is on disk, and what Hugging Face has."""

from typing import Annotated

import typer

from app.cli.status import Status
from app.errors import UserError
from app.invocation import command_line
from app.models.catalogue import entries, recommended
from app.models.library import LocalModel, scan
from app.models.machine import fit, format_size
from app.models.search import Result, search
from app.settings import Network, Settings, SettingsFile

Row = tuple[str, ...]

_FIT = {"fits": "fits", "tight": "tight fit", "too_large": "too large"}


def command(
    words: Annotated[
        str | None,
        typer.Option("--search", metavar="WORDS", help="Search Hugging Face for models to run."),
    ] = None,
    more_words: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
) -> None:
    """List the catalogue and the models on this machine, or search Hugging Face."""
    if more_words and words is None:
        raise typer.BadParameter("To search, put --search before the words.")
    settings = SettingsFile().load(Status().line) or Settings()
    local = scan(settings.model_folders)
    if words is not None:
        _search(" ".join([words, *(more_words or [])]).strip(), settings.network, local)
        return
    _print_table([("CATALOGUE", "DOWNLOAD", "MEMORY", "NOTES"), *_catalogue_rows(local)])
    if local:
        print()
        _print_table([("ON DISK", "SIZE", "FOUND IN", "NOTES"), *map(_local_row, local)])


def _search(words: str, network: Network, local: list[LocalModel]) -> None:
    if not words:
        raise UserError("--search needs a word or two from a model's name.")
    results, status = search(words, network), Status()
    if not results.models:
        status.line(f"Hugging Face has no model for {words!r} that KFlash Chat can run.")
        return
    ready = {model.ref.lower() for model in local if model.can_chat}
    rows = [_result_row(result, result.id.lower() in ready) for result in results.models]
    _print_table([("HUGGING FACE", "DOWNLOAD", "WEIGHTS", "MEMORY", "NOTES"), *rows])
    if results.more:
        status.line("These are the most downloaded. More words narrow the search.")
    status.line(f"Download one like this: {command_line('pull', results.models[0].id)}")


def _result_row(result: Result, downloaded: bool) -> Row:
    notes = {"has a drafter": result.has_drafter, "gated": result.gated, "downloaded": downloaded}
    size, memory = format_size(result.download_bytes), _FIT[fit(result.weight_bytes)]
    return result.id, size, result.precision or "?", memory, ", ".join(filter(notes.get, notes))


def _catalogue_rows(local: list[LocalModel]) -> list[Row]:
    ready = {model.name for model in local if not model.problem}
    rows: list[Row] = []
    for entry in entries():
        notes = {
            "recommended": entry == recommended(),
            "quick start": entry.quick_start,
            "downloaded": entry.name in ready,
        }
        size, memory = format_size(entry.download_bytes), _FIT[fit(entry.weight_bytes)]
        rows.append((entry.short_name, size, memory, ", ".join(filter(notes.get, notes))))
    return rows


def _local_row(model: LocalModel) -> Row:
    note = "drafter" if model.is_drafter else _FIT[fit(model.weight_bytes)]
    if model.resumable:
        note = f"incomplete; resume it with: {command_line('pull', model.ref)}"
    elif model.problem:
        note = f"cannot be used: {model.problem}"
    return model.ref, format_size(model.size_bytes), model.source, note


def _print_table(rows: list[Row]) -> None:
    """Never wrapped or cut, so that names can be copied."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        line = "  ".join(map(str.ljust, row, widths)).rstrip()
        print("".join(char if char.isprintable() else "?" for char in line))
