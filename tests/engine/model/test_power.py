"""keep_awake against stand-ins for Metal's wired limit and for the Objective-C runtime."""

import shutil
import subprocess
import sys
from types import SimpleNamespace

import mlx.core as mx
import pytest

from app.engine.model import power

# Prints each message, and is strict about receivers and arguments as the real runtime is.
RUNTIME = r"""
#include <stdio.h>
#include <string.h>
const char *objc_getClass(const char *name) { return strdup(name); }
const char *sel_registerName(const char *name) { return strdup(name); }
const char *objc_msgSend(const char *self, const char *message, const char *a, const char *b) {
    const char *result = NULL;
    printf("[%s %s", self, message);
    if (!strcmp(message, "new")) result = "pool";
    if (!strcmp(message, "processInfo")) result = "process";
    if (!strcmp(message, "stringWithUTF8String:")) result = strdup(a);
    if (!strcmp(message, "endActivity:")) printf(" %s", a);
    if (!strcmp(message, "beginActivityWithOptions:reason:")) {
        printf(" %#lx %s", (unsigned long)a, b);
        result = "activity";
    }
    printf("]\n");
    fflush(stdout);
    return result;
}
"""


def model(on_gpu):
    return SimpleNamespace(kernels=SimpleNamespace(on_gpu=on_gpu))


@pytest.fixture
def metal(monkeypatch):
    """The calls that reach a GPU whose wired limit starts at 7."""
    calls = []
    monkeypatch.setattr(mx, "device_info", lambda: {"max_recommended_working_set_size": 1000})
    monkeypatch.setattr(mx, "synchronize", lambda: calls.append("wait"))
    monkeypatch.setattr(mx, "set_wired_limit", lambda limit: calls.append(limit) or 7)
    return calls


def test_the_wired_limit_is_raised_and_restored_between_evaluations(metal):
    with pytest.raises(KeyError), power.keep_awake(model(True)):
        metal.append("reply")
        raise KeyError
    assert metal == ["wait", 1000, "reply", "wait", 7]


def test_a_cpu_has_no_wired_limit(metal):
    with power.keep_awake(model(False)):
        metal.append("reply")
    assert metal == ["reply"]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_app_nap_is_held_off_for_the_length_of_a_reply(tmp_path, monkeypatch, capfd):
    library = tmp_path / "runtime.so"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=RUNTIME, text=True, check=True)
    monkeypatch.setattr(power, "FOUNDATION", str(library))
    monkeypatch.setattr(sys, "platform", "darwin")
    with power.keep_awake(model(False)):
        assert capfd.readouterr().out.splitlines() == [
            "[NSAutoreleasePool new]",
            "[NSProcessInfo processInfo]",
            "[NSString stringWithUTF8String:]",
            "[process beginActivityWithOptions:reason: 0xffffff Writing a reply]",
            "[activity retain]",
            "[pool drain]",
        ]
    ending = capfd.readouterr().out.splitlines()
    assert ending == ["[process endActivity: activity]", "[activity release]"]


def test_a_reply_goes_ahead_when_both_fail(metal, monkeypatch, tmp_path, caplog):
    def refuse(limit):
        raise ValueError("too large")

    monkeypatch.setattr(mx, "set_wired_limit", refuse)
    monkeypatch.setattr(power, "FOUNDATION", str(tmp_path / "missing"))
    monkeypatch.setattr(sys, "platform", "darwin")
    with power.keep_awake(model(True)):
        assert [record.exc_info[0] for record in caplog.records] == [ValueError, OSError]


@pytest.mark.skipif(sys.platform != "darwin", reason="needs macOS")
def test_macos_sees_the_activity():
    with power.keep_awake(model(True)):
        assert power.REASON in subprocess.check_output(["pmset", "-g", "assertions"])
