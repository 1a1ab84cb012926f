"""Faults in the settings and in a budget. Each returns how it ended, or fails an assertion."""

import itertools
import json
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

from app.engine.budget.budget import BudgetFile
from app.engine.options import Sampling
from app.errors import UserError
from app.settings import ModelOptions, Settings, SettingsFile
from tests.chats.faults import harm

SETTINGS = Settings(
    model="smollm2-1.7b",
    model_options={"org/model": ModelOptions("lookup", "8")},
    sampling=Sampling(0.7, 0.9, 40, seed=7),
    system_prompt='Réponds en français. "theme": "light",',
    theme="dark",
    text_zoom=125,
    model_folders=("~/models",),
    api_enabled=True,
    api_port=9000,
    api_key="sb-key-2b0f",
)


def fail(notice):
    raise AssertionError(notice)


@cache
def budget():
    path = Path(__file__).parents[2] / "fixtures/v1/budget.json"
    learned = BudgetFile(path, {}).load(fail)
    return type(learned).from_json(json.loads(json.dumps(learned.to_json())))


def _settings(damage, rng):
    SettingsFile().store(SETTINGS)
    damage(SettingsFile().path, rng)
    file, notices = SettingsFile(), []
    loaded = file.load(notices.append)
    assert loaded.api_key, "the local API would let anyone in"
    changed = {name for name, value in asdict(loaded).items() if value != asdict(SETTINGS)[name]}
    if not changed:
        return "repaired" if notices else "whole"
    assert damage is harm.cut or len(changed) <= 2, changed  # a comma lies between two settings
    file.store(replace(loaded, window_layout="as at every exit"))
    SettingsFile().load(notices.append)
    assert len(notices) == 2
    for notice, name in itertools.product(notices, changed):
        assert f"'{name}'" in notice or (name == "api_key" and "API key" in notice), notice
    return "named loss"


def flip_settings(rng, home):
    return _settings(harm.flip, rng)


def cut_settings(rng, home):
    return _settings(harm.cut, rng)


def _budget(damage, rng):
    BudgetFile.for_key({}).store(budget())
    before = BudgetFile.for_key({}).load(fail).to_json()
    damage(BudgetFile.for_key({}).path, rng)
    notices = []
    if loaded := BudgetFile.for_key({}).load(notices.append):
        assert loaded.to_json() == before
        return "whole"
    assert "The budget file" in notices[0]
    return "named loss"


def flip_budget(rng, home):
    return _budget(harm.flip, rng)


def cut_budget(rng, home):
    return _budget(harm.cut, rng)


def _save(zoom):
    SettingsFile().store(replace(SETTINGS, text_zoom=zoom))
    BudgetFile.for_key({}).store(budget())


def _assert_saved(home, zooms):
    assert SettingsFile().load(fail) in [replace(SETTINGS, text_zoom=zoom) for zoom in zooms]
    assert BudgetFile.for_key({}).load(fail)
    _save(100)
    assert not list(home.rglob("*.partial"))
    return "whole"


def kill_in_saving(rng, home):
    def work(say):
        for zoom in itertools.cycle((60, 70, 80)):
            _save(zoom)

    _save(60)
    harm.killed(work, rng.uniform(0, 0.02))
    return _assert_saved(home, (60, 70, 80))


def fill_disk_in_saving(rng, home):
    def work(say):
        try:
            _save(70)
        except UserError as error:
            say(str(error))

    _save(60)
    said = harm.on_full_disk(work, rng.randrange(3000))
    assert all("Free some space" in each for each in said)
    return _assert_saved(home, [60] if said and "settings" in said[0] else [70])
