"""Other launches and commands beside an open window that is writing a reply."""

import json
from concurrent.futures import ThreadPoolExecutor

from app.engine.budget.budget import BudgetFile
from tests.chats.killing import no_notice
from tests.chats.processes import python
from tests.chats.samples import long_chatgpt_chat, write_json
from tests.endurance.app_process import play, tell
from tests.endurance.steps import is_writing, stop, stored_chats, watch_it_write


def run_beside(user, *commands):
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(python, "-m", "app", *command) for command in commands]
        user.until(lambda: all(run.done() for run in runs))
    return ["\n".join(run.result()) for run in runs]


def write_beside_others(user, source):
    user.send("Hello")
    watch_it_write(user)
    assert is_writing(user)
    user.window.showMinimized()
    ask = ["ask", "Hello", "--max-tokens", "16", "--bits", "none"]  # the window's own budget file
    _, imported, exported, answer = run_beside(user, [], ["import", source], ["export"], ask)
    user.until(lambda: user.window.isActiveWindow() and not user.window.isMinimized())
    stop(user)  # unless the reply has filled the context by now
    assert not user.banners
    tell([user.messages, imported, exported, answer])


def test_a_second_launch_raises_the_window_and_commands_corrupt_nothing(tmp_path, home):
    source = write_json(tmp_path / "a.json", [long_chatgpt_chat(number) for number in range(20)])
    [[shown, imported, exported, answer]] = play(write_beside_others, str(source))
    assert answer
    assert imported == "Imported 20 chats."
    [ours] = [chat for chat in json.loads(exported)["chats"] if chat["title"] == "Hello"]
    assert shown[1].startswith(ours["messages"][1]["text"])
    chats = stored_chats()
    assert [message.text for message in chats.pop("Hello")] == shown
    assert [len(messages) for messages in chats.values()] == [20] * 20
    [budget] = (home / "budgets").iterdir()
    BudgetFile(budget, key={}).load(no_notice)
