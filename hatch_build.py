"""Builds the CPU extension on Linux, and puts the assets into wheels."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent
PACKAGE = Path("app/engine/cpu")
EXTENSION = f"_native{sysconfig.get_config_var('EXT_SUFFIX')}"
# Takes the extension's place, for the app to tell the user why it is slow.
FAILURE_NOTE = "build-failure.txt"

# Fusing a product into a sum wherever the compiler likes would make a row's bits depend on its
# neighbours, so the kernels ask for each fused operation themselves.
FLAGS = ["-std=c++20", "-O3", "-ffp-contract=off", "-fno-math-errno", "-pthread"]
# Only these files may use their instructions; which one runs is decided on the user's machine.
ISA_FLAGS = {
    "x86_64": {
        "avx2": ["-mavx2", "-mfma", "-mf16c"],
        "avx512_vnni": ["-mfma", *(f"-mavx512{part}" for part in ("f", "vl", "bw", "dq", "vnni"))],
    },
    # GCC's first scheduling pass moves loads so early that the sums no longer fit in registers.
    "aarch64": {
        "arm_dot": ["-march=armv8.2-a+dotprod", "-fno-schedule-insns"],
        "arm_i8mm": ["-march=armv8.2-a+dotprod+i8mm", "-fno-schedule-insns"],
    },
}

Units = dict[Path, list[str]]  # source files, each with its own flags


class BuildError(Exception):
    """Its message is a clause that says why there is no extension."""


def core_units(machine: str) -> Units:
    """The kernels, which need neither MLX nor Python."""
    isas = {"portable": [], **ISA_FLAGS.get(machine, {})}
    units = {ROOT / PACKAGE / "isa" / f"{isa}.cpp": flags for isa, flags in isas.items()}
    return units | {source: [] for source in sorted((ROOT / PACKAGE / "core").glob("*.cpp"))}


def compile_and_link(compiler: list[str], units: Units, libraries: list[str], out: Path) -> None:
    """Writes `out` in one step, so that a running app never sees half a file."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(4) as pool:
        objects = [f"{scratch}/{index}.o" for index in range(len(units))]
        commands = [
            [*compiler, *FLAGS, *flags, "-c", str(source), "-o", target]
            for (source, flags), target in zip(units.items(), objects, strict=True)
        ]
        list(pool.map(_run, commands))
        linked = out.with_name(f".{os.getpid()}{out.name}")
        _run([*compiler, "-pthread", *objects, *libraries, "-o", str(linked)])
        linked.replace(out)


def build_extension(out: Path) -> None:
    compiler = [*find_compiler(), "-fPIC", "-fvisibility=hidden", "-DNDEBUG"]
    python = Path(sysconfig.get_path("include"))
    if not (python / "Python.h").exists():
        raise BuildError("Python's headers were missing at installation")
    mlx, nanobind = _package_folder("mlx"), _package_folder("nanobind")
    headers = [python, mlx / "include", nanobind / "include", nanobind / "ext/robin_map/include"]
    # The shared domain lets this module take and return MLX's own arrays.
    flags = ["-O2", "-DNB_DOMAIN=mlx", *(f"-isystem{folder}" for folder in headers)]
    units = {nanobind / "src/nb_combined.cpp": [*flags, "-fno-strict-aliasing"]}
    units |= dict.fromkeys(sorted((ROOT / PACKAGE / "binding").glob("*.cpp")), flags)
    # No path to libmlx is recorded: importing mlx.core first has already loaded it.
    libraries = ["-shared", "-s", f"-L{mlx / 'lib'}", "-lmlx"]
    compile_and_link(compiler, units | core_units(platform.machine()), libraries, out)


def find_compiler() -> list[str]:
    for command in (os.environ["CXX"],) if os.environ.get("CXX") else ("g++", "clang++", "c++"):
        words = shlex.split(command)
        if words and shutil.which(words[0]):
            return words
    raise BuildError("no C++ compiler was found at installation")


def build_or_explain(folder: Path) -> Path:
    """Leaves the extension in `folder` or, failing that, a note of the reason."""
    extension, note = folder / EXTENSION, folder / FAILURE_NOTE
    try:
        build_extension(extension)
    except BuildError as error:
        print(f"Installing without the fast CPU kernels: {error}.", file=sys.stderr)
        note.write_text(str(error), encoding="utf-8")
        extension.unlink(missing_ok=True)  # it was built from other sources
        return note
    note.unlink(missing_ok=True)
    return extension


def _package_folder(name: str) -> Path:
    spec = find_spec(name)
    if spec is None or not spec.submodule_search_locations:
        raise BuildError(f"{name} was missing from the build environment")
    return Path(next(iter(spec.submodule_search_locations)))


def _run(command: list[str]) -> None:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        print(shlex.join(command), result.stderr, sep="\n", file=sys.stderr)
        raise BuildError(f"{Path(command[0]).name} could not compile them at installation")


class CustomBuildHook(BuildHookInterface[Any]):
    _scratch: tempfile.TemporaryDirectory[str] | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            if sys.platform == "linux":
                build_or_explain(ROOT / PACKAGE)
            return
        included = build_data["force_include"]
        for asset in (ROOT / "assets").iterdir():
            if asset.name != "screenshots" and not asset.name.startswith("."):
                included[str(asset)] = f"app/assets/{asset.name}"
        if sys.platform == "linux":
            self._scratch = tempfile.TemporaryDirectory()
            built = build_or_explain(Path(self._scratch.name))
            included[str(built)] = str(PACKAGE / built.name)
            if built.name == EXTENSION:
                python = f"cp{sysconfig.get_config_var('py_version_nodot')}"
                # A plain linux tag: the file needs this system's C and C++ libraries or newer.
                build_data["tag"] = f"{python}-{python}-linux_{platform.machine()}"
                build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._scratch:
            self._scratch.cleanup()
