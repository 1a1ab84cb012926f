"""The kernels on their own: under sanitizers, and on CPUs that only an emulator has."""

import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from hatch_build import compile_and_link, core_units

CHECK = Path(__file__).with_name("core_check.cpp")

pytestmark = pytest.mark.full  # these compile the kernels again


def need(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


def build(compiler, machine, folder, *flags):
    need(compiler[0])
    units = {source: [*own, *flags] for source, own in core_units(machine).items()}
    compile_and_link(compiler, units | {CHECK: ["-O1"]}, [], folder / "check")
    return folder / "check"


def passed(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_odd_shapes_under_sanitizers(sanitizers, tmp_path):
    compiler = ["g++", f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"]
    # Optimising the instrumented, unrolled kernels would take minutes.
    check = build(compiler, platform.machine(), tmp_path, "-Og")
    assert "portable" in passed(check, "24")


def test_arm_under_address_sanitizer(tmp_path, monkeypatch):
    need("qemu-aarch64")
    check = build(["aarch64-linux-gnu-g++", "-fsanitize=address"], "aarch64", tmp_path, "-Og")
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # finding leaks needs ptrace
    emulator = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", "max"]
    assert passed(*emulator, check, "12") == ["arm-i8mm", "arm-dot", "portable"]


def test_arm_cpus_of_three_ages(tmp_path):
    need("qemu-aarch64")
    check = build(["aarch64-linux-gnu-g++", "-static"], "aarch64", tmp_path)
    assert passed("qemu-aarch64", "-cpu", "max", check, "60") == ["arm-i8mm", "arm-dot", "portable"]
    assert passed("qemu-aarch64", "-cpu", "neoverse-n1", check, "4") == ["arm-dot", "portable"]
    assert passed("qemu-aarch64", "-cpu", "cortex-a53", check, "4") == ["portable"]


def test_older_x86_cpus_meet_no_instruction_that_they_lack(tmp_path):
    need("qemu-x86_64")
    check = build(["x86_64-linux-gnu-g++", "-static"], "x86_64", tmp_path)
    assert passed("qemu-x86_64", "-cpu", "Haswell", check, "8") == ["avx2", "portable"]
    assert passed("qemu-x86_64", "-cpu", "Nehalem", check, "4") == ["portable"]


def test_clang_builds_them_too(tmp_path):
    assert "portable" in passed(build(["clang++"], platform.machine(), tmp_path), "60")
