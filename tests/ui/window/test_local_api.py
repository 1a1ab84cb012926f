import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest
from PySide6.QtCore import QTimer


@pytest.fixture
def loop(user):
    """Stands in for qasync's: it turns while the test waits on Qt."""
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    timer = QTimer(interval=5)
    timer.timeout.connect(lambda: loop.run_until_complete(asyncio.sleep(0)))
    timer.start()
    yield loop
    timer.stop()
    loop.run_until_complete(user.session.api.close())
    loop.run_until_complete(loop.shutdown_default_executor())
    loop.close()
    asyncio.set_event_loop(None)


def post(port, key):
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    body = json.dumps({"model": "Alpha", "messages": [{"role": "user", "content": "Hi"}]})
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    headers["Origin"] = "http://localhost:3000"
    try:
        connection.request("POST", "/v1/chat/completions", body, headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read())
    finally:
        connection.close()


def test_the_switch_serves_the_model_and_the_panel_watches(user, loop):
    user.choose("Settings")
    dialog = user.dialog()
    user.click("Local API", dialog)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        user.enter("Port", str(port), dialog)
        user.enter("Key", "sesame", dialog)
        user.enter("Allowed web pages", "*, http://localhost:3000/", dialog)
        assert "“*” is not the address of one site" in user.text(dialog)
        user.click("Serve the model", dialog)
        user.until(lambda: str(port) in user.banners)
    user.click("Serve the model", dialog)
    user.click("Serve the model", dialog)
    user.until(lambda: f"http://127.0.0.1:{port}/v1" in user.text(dialog))
    assert user.banners == ""

    with ThreadPoolExecutor() as client:
        refused, answered = client.submit(post, port, "wrong"), client.submit(post, port, "sesame")
        (reply,) = user.until(lambda: user.worker.replies)
        assert not reply.job.remember
        reply.say("Hello", " there")
        reply.finish()
        user.until(lambda: refused.done() and answered.done())
    assert refused.result()[0] == 401
    assert answered.result()[1]["choices"][0]["message"]["content"] == "Hello there"
    user.until(lambda: len(user.panel.player.recording) == 2)

    user.click("Serve the model", dialog)
    user.until(lambda: "Not serving." in user.text(dialog))
