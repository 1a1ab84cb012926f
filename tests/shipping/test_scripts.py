"""./run and ./check on a copy of the checkout, with installers that only record their calls."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COPIED = ("run", "check", "pyproject.toml", "hatch_build.py", "packaging", "app/engine/cpu")

UV = """
case "$1" in
    venv) for venv; do :; done; mkdir -p "$venv/bin"; ln -s "$PYTHON" "$venv/bin/python" ;;
    pip) echo "uv $* for $MACOSX_DEPLOYMENT_TARGET" >>"$CALLS"; echo chatter; cat >/dev/null
         [ -z "$OFFLINE" ] || exit 1
         for tool in kflash-chat ruff mypy lint-imports pytest; do
             cp "$(dirname "$0")/tool" ".venv/bin/$tool"
         done ;;
esac
"""
TOOL = 'name=$(basename "$0"); printf "%s|" "$name" "$PWD" "$@"; cat; [ "$name" != "$FAILING" ]'


class Checkout:
    def __init__(self, folder):
        self.root = folder / "my checkout"
        self._folder = folder
        for name in COPIED:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
            copy(ROOT / name, self.root / name)
        self.fake("uv", UV)
        self.fake("tool", TOOL)
        self.fake("apt-get", 'echo "apt-get $*" >>"$CALLS"')
        self.fake("dpkg-query", "echo installed")
        self.fake("id", "echo 1000")

    def fake(self, name, script, shell="sh"):
        path = self._folder / "fakes" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/{shell}\n{script}\n")
        path.chmod(0o755)

    def fake_mac(self, macos, silicon="1", shell="arm64"):
        self.fake("uname", f'[ "$1" = -s ] && echo Darwin || echo {shell}')
        self.fake("sysctl", f"echo {silicon}")
        self.fake("sw_vers", f"echo {macos}")
        self.fake("ldconfig", "exit 127")

    def call(self, script, *arguments, stdin="", **variables):
        calls = self._folder / "calls"
        calls.write_text("")
        path = f"{self._folder / 'fakes'}:/usr/bin:/bin:/usr/sbin"
        variables = {"PATH": path, "PYTHON": sys.executable, "CALLS": str(calls), **variables}
        result = subprocess.run(
            [self.root / script, *arguments],
            cwd=self._folder,
            env=variables,
            input=stdin,
            capture_output=True,
            text=True,
        )
        self.calls = calls.read_text()
        return result


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path.resolve())


def test_the_first_run_keeps_arguments_folder_and_streams_for_the_app(checkout):
    result = checkout.call("run", "ask", "-", "two words", stdin="the prompt")
    assert result.stdout == f"kflash-chat|{checkout.root.parent}|ask|-|two words|the prompt"
    assert "--constraint packaging/constraints.txt" in checkout.calls


def test_later_runs_install_nothing_even_through_a_link(checkout):
    checkout.call("run", "models")
    (checkout.root.parent / "link").symlink_to("my checkout/run")
    result = checkout.call("../link", "models")
    assert (result.returncode, result.stderr, checkout.calls) == (0, "", "")


@pytest.mark.parametrize(
    "changed", ["app/engine/cpu/**/*.cpp", "app/engine/cpu/**/*.h", "packaging/constraints.txt"]
)
def test_a_changed_source_or_pin_installs_again(checkout, changed):
    checkout.call("run")
    with next(checkout.root.glob(changed)).open("a") as file:
        file.write("\n")
    checkout.call("run")
    assert "uv pip install" in checkout.calls


def test_a_moved_checkout_gets_a_new_environment(checkout):
    checkout.call("run")
    (checkout.root / ".venv" / "stale").touch()
    checkout.root = checkout.root.rename(checkout.root.with_name("moved"))
    assert checkout.call("run").returncode == 0
    assert not (checkout.root / ".venv" / "stale").exists()


def test_a_failed_installation_says_so_and_is_tried_again(checkout):
    failed = checkout.call("run", OFFLINE="1")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "The installation failed" in failed.stderr
    assert checkout.call("run").stdout.startswith("kflash-chat")


def test_an_unsuitable_python_is_named(checkout):
    result = checkout.call("run", PYTHON=shutil.which("false"))
    assert result.returncode == 1
    assert "is not Python 3.11 to 3.13" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="a Mac needs no system packages")
def test_missing_libraries_are_named_to_a_user_and_installed_by_root(checkout):
    checkout.fake("ldconfig", "echo")
    result = checkout.call("run")
    (command,) = [line for line in result.stderr.splitlines() if "sudo apt-get" in line]
    assert "libxcb-cursor0" in command
    assert "apt-get" not in checkout.calls
    assert result.stdout.startswith("kflash-chat")

    checkout.fake("id", "echo 0")
    checkout.call("run")
    assert "libxcb-cursor0" in checkout.calls


@pytest.mark.parametrize(
    ("silicon", "shell", "macos", "complaint"),
    [
        ("1", "arm64", "14.4", None),
        ("1", "arm64", "14.3.1", "macOS 14.4 or later, not 14.3.1"),
        ("1", "arm64", "13.6.1", "macOS 14.4 or later"),
        ("1", "x86_64", "26.1", "Rosetta"),
        ("", "x86_64", "15.0", "Intel"),
    ],
)
def test_on_a_mac(checkout, silicon, shell, macos, complaint):
    checkout.fake_mac(macos, silicon, shell)
    result = checkout.call("run")
    assert result.returncode == bool(complaint)
    assert (complaint or "Setting up") in result.stderr
    assert "packages" not in result.stderr


def test_a_mac_gets_the_newest_mlx_build_that_it_can_load_and_another_after_an_update(checkout):
    for macos, build in ("14.7.2", "14.0"), ("26.1", "15.0"), ("26.2", "26.0"), ("27.0", None):
        checkout.fake_mac(macos)
        assert checkout.call("run").returncode == 0
        assert checkout.calls.endswith(f"mlx mlx-metal for {build}\n" if build else "")
        assert bool(checkout.calls) == bool(build)


# Stands in for the build's tools, and makes a bundle whose Metal library names its MLX build.
MAC_BUILDER = """
[ "$1" = venv ] || exit 0
mkdir -p build/venv/bin "dist/KFlash Chat.app/Contents/"{MacOS,Frameworks/mlx/lib}
cd "dist/KFlash Chat.app/Contents"
echo "$MACOSX_DEPLOYMENT_TARGET" | sed s/26.0/_nax_/ >Frameworks/mlx/lib/mlx.metallib
echo 'echo \\"kflash\\": true' >MacOS/kflash-chat
chmod +x MacOS/kflash-chat
touch Frameworks/{zh_CN.po,qtbase_zh_CN.qm}
cd ../../../build/venv/bin
echo 'echo 1.0' >python
echo 'echo "MLX $MACOSX_DEPLOYMENT_TARGET, macOS $KFLASH_CHAT_OLDEST_MACOS" >>"$CALLS"' >pyinstaller
chmod +x python pyinstaller
"""


@pytest.mark.parametrize(
    ("macos", "built", "image"),
    [("15.7", "MLX 14.0, macOS 14.4", "macos"), ("26.3", "MLX 26.0, macOS 26.2", "macos26")],
)
def test_each_mac_builds_its_edition_of_the_app(checkout, macos, built, image):
    checkout.fake_mac(macos)
    checkout.fake("uv", MAC_BUILDER, shell="bash")
    checkout.fake("ditto", "")
    checkout.fake("hdiutil", 'for image; do :; done; touch "$image"')
    result = checkout.call("packaging/build")
    assert (checkout.calls.strip(), result.stderr) == (built, "")
    assert result.stdout.splitlines()[-1] == f"dist/kflash-chat-1.0-{image}-arm64.dmg"


def test_check_runs_every_step_and_fails_if_one_does(checkout):
    checkout.call("run")
    result = checkout.call("check", "--full", FAILING="lint-imports")
    assert ".[dev]" in checkout.calls
    in_parallel = "--numprocesses|auto|--maxprocesses|4|--dist|worksteal"
    assert f"pytest|{checkout.root}|{in_parallel}|--full|" in result.stdout
    assert (result.returncode, result.stderr.splitlines()[-1]) == (1, "Failed: lint-imports")
    assert checkout.call("check").returncode == 0
    assert "uv" not in checkout.calls


@pytest.mark.skipif(sys.platform != "linux", reason="desktop entries are for Linux")
def test_the_desktop_entry_points_at_the_folder_wherever_it_is(tmp_path):
    folder = shutil.copytree(ROOT / "packaging" / "bundle", tmp_path.resolve() / "100% $mine")
    (folder / "kflash-chat.svg").write_text("<svg/>")
    variables = os.environ | {"XDG_DATA_HOME": str(tmp_path)}
    subprocess.run([folder / "add-to-menu"], env=variables, check=True)
    entry = (tmp_path / "applications" / "kflash-chat.desktop").read_text()
    assert rf'Exec="{folder.parent}/100%% \\$mine/kflash-chat"' in entry.splitlines()
