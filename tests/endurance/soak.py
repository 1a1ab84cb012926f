"""Turn after turn in the real app, with edits, Stops, toggles and model switches."""

import random

import psutil

from app import paths
from app.engine.options import Sampling
from app.settings import Settings, SettingsFile
from app.ui.state.model import short_name
from tests.endurance.app_process import running, tell
from tests.endurance.steps import stop, watch_it_write

TOGGLES = ("Use KFlash", "KFlash Panel", "Tint Drafted Text", "Chats", "Zoom In", "Actual Size")
LONGEST_REPLY = 60  # characters


class Soak:
    """Each public method starts one reply, in a way of its own."""

    def __init__(self, user, models):
        self._user, self._models = user, models
        self._random = random.Random(0)

    def send(self):
        self._user.send(f"List {self._random.randint(2, 999)} facts about `rain`.")

    def send_and_stop_at_once(self):
        self.send()
        stop(self._user)

    def regenerate(self):
        self._user.choose("Regenerate")

    def edit(self):
        self._user.editor.setFocus()
        self._user.press("Up")
        self._user.find("Edited message").setFocus()
        self._user.type(" Briefly.")
        self._user.press("Return")

    def stop_and_continue(self):
        self.send()
        watch_it_write(self._user, 5)
        stop(self._user)
        if self._user.entries[-1].can_go_on:
            self._user.click("Continue")

    def toggle_mid_reply(self):
        self.send()
        for toggle in self._random.sample(TOGGLES, 3):
            watch_it_write(self._user, 5)
            self._user.choose(toggle)

    def switch_model_mid_reply(self):
        self.send()
        watch_it_write(self._user, 5)
        self._models.reverse()
        menu = self._user.find("Model").menu()
        menu.popup(self._user.window.pos())
        self._user.choose(short_name(self._models[0]), menu)
        self._user.wait_for_model()

    def unload_and_send(self):
        self._user.choose("Unload Model")
        self.send()

    def start_another_chat_mid_reply(self):
        self.send()
        self._user.choose("New Chat")
        self.send()
        self._user.choose("Next Chat")
        stop(self._user)
        self._user.choose("Previous Chat")

    def __iter__(self):
        """Every way comes once before any comes again."""
        ways = [getattr(self, name) for name in vars(Soak) if not name.startswith("_")]
        yield self.send
        while True:
            yield from self._random.sample(ways, len(ways))


def take_turns(user, turns, models):
    user.wait_for_model()
    user.until(lambda: user.session.library.models)
    for _, begin in zip(range(turns), Soak(user, models), strict=False):
        begin()
        watch_it_write(user, LONGEST_REPLY)
        stop(user)
        reply = user.entries[-1]
        assert reply.ending in ("stop", "length", "cancelled"), (begin.__name__, reply)
        assert not user.banners, user.banners
        process = psutil.Process()
        tell([process.memory_info().rss / 2**20, process.num_fds(), process.num_threads()])


def soak(turns, models, folders=(), bits="auto"):
    """Yields the resident megabytes, open files and threads after each turn."""
    sampling = Sampling(temperature=0.8, seed=0)
    settings = Settings(models[0], "lookup", bits, sampling=sampling, model_folders=folders)
    SettingsFile().store(settings)
    with running(take_turns, turns, models) as app:
        yield from app
        app.ended()


def soak_tiny_models(turns, folder):
    """One model with attention only, and one with recurrent layers too."""
    from tests.engine.tiny_models import write_tiny_model  # the app's process starts without MLX

    models = [
        str(write_tiny_model(family, folder / family, max_position_embeddings=1024).path)
        for family in ("llama", "qwen3_5")
    ]
    return soak(turns, models, (str(folder),), "none")


def logged_warnings():
    return [line for line in paths.log_file().read_text().splitlines() if " INFO " not in line]
