"""`kflash-chat models`: what can be downloaded, and what is on disk."""

from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from app.models.library import LocalModel

Row = tuple[str, ...]

_FIT = {"fits": "fits", "tight": "tight fit", "too_large": "too large"}


def command() -> None:
    """List the catalogue and the models on this machine."""
    from app.models.library import scan
    from app.settings import Settings, SettingsFile

    settings = SettingsFile().load(lambda notice: typer.echo(notice, err=True)) or Settings()
    local = scan(settings.model_folders)
    _print_table([("CATALOGUE", "DOWNLOAD", "MEMORY", "NOTES"), *_catalogue_rows(local)])
    if local:
        print()
        _print_table([("ON DISK", "SIZE", "FOUND IN", "NOTES"), *map(_local_row, local)])


def _catalogue_rows(local: list["LocalModel"]) -> list[Row]:
    from app.models.catalogue import entries, recommended
    from app.models.machine import fit
    from app.models.sizes import format_size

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


def _local_row(model: "LocalModel") -> Row:
    from app.models.machine import fit
    from app.models.sizes import format_size

    note = "drafter" if model.is_drafter else _FIT[fit(model.weight_bytes)]
    if model.problem:
        note = f"cannot be used: {model.problem}" + "; `pull` resumes it" * model.resumable
    printable = "".join(char if char.isprintable() else "?" for char in model.ref)
    return printable, format_size(model.size_bytes), model.source, note


def _print_table(rows: list[Row]) -> None:
    """Never wrapped or cut, so that names can be copied."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
