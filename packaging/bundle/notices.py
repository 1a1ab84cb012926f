"""Gathers the licence of everything that goes into a bundle."""

import json
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

HERE = Path(__file__).parent
LICENCE_FILE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)


def write_licences(folder: Path, binaries: Iterable[str]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(HERE / "licenses", folder)
    for name in ("LICENSE", "THIRD_PARTY_NOTICES.md"):
        shutil.copy(HERE.parents[1] / name, folder)
    python = Path(sysconfig.get_path("stdlib"), "LICENSE.txt").read_text(errors="replace")
    packages = [_package_notice(each) for each in _dependencies("kflash-chat")]
    _write(folder / "python-packages.txt", [f"Python\n\n{python}", *packages])
    if shutil.which("dpkg-query"):
        _write(folder / "system-libraries.txt", _system_notices(binaries))
        shutil.copytree("/usr/share/common-licenses", folder / "common-licenses")


def _dependencies(root: str) -> list[metadata.Distribution]:
    found: dict[str, metadata.Distribution] = {}
    waiting = [Requirement(root)]
    while waiting:
        wanted = waiting.pop()
        distribution = metadata.distribution(wanted.name)
        if distribution.name in found and not wanted.extras:
            continue
        found[distribution.name] = distribution
        for needed in map(Requirement, distribution.requires or ()):
            extras = ({"extra": extra} for extra in ("", *wanted.extras))
            if not needed.marker or any(map(needed.marker.evaluate, extras)):
                waiting.append(needed)
    return [found[name] for name in sorted(found, key=str.lower) if name != root]


def _package_notice(distribution: metadata.Distribution) -> str:
    about = distribution.metadata
    classified = [line for line in about.get_all("Classifier", []) if line.startswith("License")]
    licence = about.get("License-Expression") or about.get("License") or "; ".join(classified)
    texts = [
        Path(file.locate()).read_text(errors="replace")
        for file in distribution.files or ()
        if LICENCE_FILE.search(str(file)) and file.suffix not in (".py", ".pyc")
    ]
    texts += [
        _compiled_in(Path(file.locate()))
        for file in distribution.files or ()
        if file.match("sboms/*.cyclonedx.json")
    ]
    return "\n\n".join([f"{distribution.name} {distribution.version}: {licence}", *texts])


def _compiled_in(bill_of_materials: Path) -> str:
    """A wheel that is built from Rust lists its crates, though it holds none of their licences."""
    lines = ["Built from:"]
    for part in json.loads(bill_of_materials.read_bytes()).get("components", ()):
        licences = ", ".join(each.get("expression", "") for each in part.get("licenses", ()))
        author = f", by {part['author']}" if "author" in part else ""
        lines.append(f"  {part['name']} {part.get('version', '')}: {licences}{author}")
    return "\n".join(lines)


def _system_notices(binaries: Iterable[str]) -> list[str]:
    """Debian's copyright file for each package that a bundled library came from."""
    patterns = [f"*/{Path(each).name}" for each in binaries if each.startswith(("/lib", "/usr"))]
    owners = subprocess.run(["dpkg-query", "-S", *patterns], capture_output=True, text=True).stdout
    packages = sorted({line.partition(":")[0] for line in owners.splitlines()})
    files = [Path("/usr/share/doc", package, "copyright") for package in packages]
    return [f"{file.parent.name}\n\n{file.read_text()}" for file in files if file.exists()]


def _write(path: Path, notices: list[str]) -> None:
    path.write_text(f"\n\n{'=' * 80}\n".join(notices), encoding="utf-8")
