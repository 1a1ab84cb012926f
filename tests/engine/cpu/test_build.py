"""Wheels, unpacked and imported outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

import hatch_build
from app.engine.cpu.kernels import ISA_VARIABLE, load_cpu_kernels
from app.errors import UserError

DESCRIBE = """
from app import paths
from app.engine.kernels import choose_kernels
kernels = choose_kernels("auto")
print(paths.asset("icons").resolve(), kernels.name, *kernels.notices, sep="\\n")
"""


def install_wheel(folder):
    (wheel,) = WheelBuilder(str(hatch_build.ROOT)).build(directory=folder, versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return wheel


def describe(folder):
    output = subprocess.check_output([sys.executable, "-c", DESCRIBE], cwd=folder, text=True)
    icons, *rest = output.splitlines()
    assert icons == str(folder.resolve() / "app/assets/icons")
    assert any((folder / "app/assets/icons").iterdir())
    assert not (folder / "app/assets/screenshots").exists()
    return rest


@pytest.mark.full  # it compiles the extension again
def test_a_wheel_holds_working_kernels(tmp_path):
    pytest.importorskip("nanobind")
    assert "-linux_" in install_wheel(tmp_path)
    assert describe(tmp_path) == [load_cpu_kernels().name]


def test_without_a_compiler_the_app_installs_and_says_why_it_is_slow(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", str(tmp_path / "absent"))
    assert install_wheel(tmp_path).endswith("-py3-none-any.whl")
    name, notice = describe(tmp_path)
    assert name == "stock"
    assert "no C++ compiler" in notice and "g++ and python3-dev" in notice


def test_a_damaged_extension_is_reported(tmp_path, monkeypatch):
    (tmp_path / hatch_build.EXTENSION).write_bytes(b"damaged")
    monkeypatch.setattr("app.engine.cpu.__path__", [str(tmp_path)])
    monkeypatch.delitem(sys.modules, "app.engine.cpu._native", raising=False)
    with pytest.raises(UserError, match=r"would not load.*install the app again"):
        load_cpu_kernels()


def test_missing_headers_are_named_and_an_old_build_goes(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", shutil.which("true"))
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path))
    (tmp_path / hatch_build.EXTENSION).touch()
    note = hatch_build.build_or_explain(tmp_path)
    assert "headers" in note.read_text()
    assert list(tmp_path.iterdir()) == [note]


def test_a_compiler_that_fails_is_named(tmp_path):
    with pytest.raises(hatch_build.BuildError, match="false could not compile"):
        hatch_build.compile_and_link(["false"], hatch_build.core_units(""), [], tmp_path / "out")


def test_an_instruction_set_can_be_forced_if_the_cpu_has_it(monkeypatch):
    monkeypatch.setenv(ISA_VARIABLE, "portable")
    assert load_cpu_kernels().name == "cpu-portable"
    monkeypatch.setenv(ISA_VARIABLE, "altivec")
    with pytest.raises(UserError, match=r"altivec.*It can run.*portable"):
        load_cpu_kernels()
