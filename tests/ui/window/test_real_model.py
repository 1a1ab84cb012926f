"""The whole product: the window, the engine and SmolLM2-135M."""

from app.engine.events import Finished
from app.engine.options import Sampling, Speculation
from app.engine.worker import Worker
from app.settings import Settings, SettingsFile

PROMPT = "What is the capital of France? Answer in one sentence."


def test_a_reply_fills_the_panel_and_is_the_same_with_kflash_off(launch, small_model):
    SettingsFile().store(Settings(speculation=Speculation(rows=4), sampling=Sampling()))
    worker, finished = Worker(), []
    worker.subscribe(lambda event: isinstance(event, Finished) and finished.append(event))
    user = launch(str(small_model.path), worker, "lookup")

    user.send(PROMPT)
    user.wait_for_reply()
    (on,), rounds = finished, list(user.panel.player.recording)
    assert "Paris" in on.text
    assert user.messages == [PROMPT, on.text]
    assert tuple(token for each in rounds for token in each.tokens) == on.token_ids
    assert max(each.rows for each in rounds) == 4
    written = len(on.token_ids) + (on.reason == "stop")  # the end token counts
    totals = f"{written} tokens took {on.stats.rounds} passes"
    user.until(lambda: totals in user.text(user.panel))

    user.press("Ctrl+Shift+K")
    user.click("Regenerate")
    user.wait_for_reply()
    assert finished[1].token_ids == on.token_ids
    assert {each.rule for each in user.panel.player.recording} == {"off"}
    user.until(lambda: "with KFlash off" in user.panel.accessibleDescription())
