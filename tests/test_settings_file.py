import json
from dataclasses import replace

import pytest

from app.cli.main import run
from app.settings import Settings, SettingsFile
from app.stored import replacing, write_atomically

MINE = Settings(theme="dark", text_zoom=125, api_key="secret")


def edited(**changes):
    SettingsFile().store(MINE)
    path = SettingsFile().path
    path.write_text(json.dumps(json.loads(path.read_text()) | changes, indent=2, sort_keys=True))
    return path


def launched():
    """Loads and saves, as the window does."""
    file, notices = SettingsFile(), []
    settings = file.load(notices.append)
    file.store(replace(settings, window_layout="moved"))
    return replace(settings, window_layout=""), " ".join(notices)


def test_saving_it_again_from_an_editor_changes_nothing():
    edited()
    assert launched() == (MINE, "")


def test_a_bad_value_costs_only_itself_and_is_named_until_it_is_corrected():
    path = edited(theme="purple")
    for _ in range(3):
        settings, notice = launched()
        assert settings == replace(MINE, theme="system")
        assert "the default is in use: 'theme'." in notice
    assert "purple" in path.with_suffix(".json.damaged").read_text()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"theme": "light"}))
    assert launched() == (replace(MINE, theme="light"), "")


def test_a_changed_value_is_used_and_named_until_it_is_set_in_the_app():
    edited(text_zoom=124)
    for _ in range(2):
        settings, notice = launched()
        assert (settings.text_zoom, "so check: 'text_zoom'." in notice) == (124, True)
    file = SettingsFile()
    file.store(replace(file.load(lambda notice: None), text_zoom=125))
    assert launched() == (MINE, "")


def test_a_newer_file_keeps_its_key_and_is_left_as_it_is():
    before = (path := edited(version=2, something_new=1)).read_bytes()
    settings, notice = launched()
    assert (settings, "newer version" in notice, path.read_bytes()) == (MINE, True, before)


@pytest.mark.parametrize(
    "content",
    [
        "",
        "[]",
        '{"version": 1, "api_key": 7}',
        '{"version": 1, "api_kex": "secret"}',
        '{"version": 1, "api_key": "s"cret"}',
        '{"version": 1, "api_key": "secr',
        '{"version": 1, "checksums": [["api_key", 1]], "api_key": ""}',
        '{"version": 2, "api": {"key": "secret"}}',
    ],
)
def test_nothing_is_served_openly_because_the_key_could_not_be_read(content, capsys):
    SettingsFile().path.write_text(content)
    for _ in range(2):
        assert run(["serve", "--port", "0", "--model", "none such"]) == 1
        assert "cannot be read, so nothing is being served" in capsys.readouterr().err
        settings, notice = launched()
        assert (len(settings.api_key), "API key" in notice) == (32, True)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400])
def test_writing_over_a_file_keeps_its_mode(tmp_path, mode):
    file = tmp_path / "out.json"
    file.touch()
    file.chmod(mode)
    assert run(["export", "--out", str(file)]) == 0
    write_atomically(file, b"again")
    assert (file.stat().st_mode & 0o777, file.read_bytes()) == (mode, b"again")


def test_a_file_is_private_while_it_is_written_over_and_a_killed_write_is_swept_up(tmp_path):
    (tmp_path / "out [1].99999999-1.partial").touch()
    (file := tmp_path / "out [1]").touch(0o644)
    with replacing(file, 0o666) as partial:
        assert partial.stat().st_mode & 0o077 == 0
    assert list(tmp_path.iterdir()) == [file]
