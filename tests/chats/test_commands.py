import json
from concurrent.futures import ThreadPoolExecutor, wait

from app.cli.main import run
from app.messages import Text
from tests.chats.processes import python
from tests.chats.samples import chatgpt_chat, converse, exported, long_chatgpt_chat, write_json

MAIN = "from app.cli.main import main; main()"


def test_import_reports_each_problem_and_brings_in_the_rest(tmp_path, capsys):
    good = write_json(tmp_path / "good.json", [chatgpt_chat(), {"title": "Bad", "mapping": 3}])
    assert run(["import", str(tmp_path / "gone.json"), str(good)]) == 1
    out, err = capsys.readouterr()
    assert out == "Imported 1 chat, 1 skipped.\n"
    skipped, failed = err.splitlines()
    assert ("(Bad)" in skipped, "gone.json" in failed) == (True, True)
    assert run(["import", str(good)]) == 0
    assert capsys.readouterr().out == "Imported 0 chats, 1 already here, 1 skipped.\n"


def test_export_writes_to_stdout_or_to_a_file(store, tmp_path, capsys):
    converse(store, "Café", "Oui")
    for format in ("json", "md"):
        assert run(["export", "--format", format]) == 0
        assert run(["export", "--format", format, "--out", str(tmp_path / "out")]) == 0
        assert capsys.readouterr().out == (tmp_path / "out").read_text() == exported(store, format)
    assert run(["export", "--out", str(tmp_path / "no" / "folder")]) == 1
    assert run(["export", "--format", "pdf"]) == 2


def test_commands_beside_a_window_leave_its_live_reply_alone(store, tmp_path):
    source = write_json(tmp_path / "a.json", [long_chatgpt_chat(number) for number in range(60)])
    chat = converse(store, "Hi")
    writer = store.start_reply(chat, store.branch(chat)[0].id, "model")
    with ThreadPoolExecutor() as pool:
        importing = pool.submit(python, "-c", MAIN, "import", source)
        exporting = pool.submit(python, "-c", MAIN, "export")
        while wait([importing, exporting], timeout=0.01).not_done:
            writer.append([Text("word ")])
            assert store.branch(chat)[1].reply.ending is None
    assert importing.result() == ["Imported 60 chats."]
    ours = json.loads("".join(exporting.result()))["chats"][0]
    assert writer.written.text.startswith(ours["messages"][1]["text"])
    writer.append([Text("end")])
    assert store.branch(chat)[1].text == writer.written.text
    writer.end("stop").save()
    assert (store.branch(chat)[1].reply.ending, len(store.chats())) == ("stop", 61)
