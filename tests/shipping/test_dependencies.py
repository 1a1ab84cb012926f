import ast
import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DECLARED = {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"]}
ONLY_ON_A_MAC = {"objc": ["pyobjc-core"], "Foundation": ["pyobjc-framework-cocoa"]}


def imported_packages():
    for file in (ROOT / "app").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    providers = ONLY_ON_A_MAC | dict(metadata.packages_distributions())
    undeclared = [
        package
        for package in set(imported_packages()) - sys.stdlib_module_names - {"app"}
        if DECLARED.isdisjoint(map(canonicalize_name, providers.get(package, ())))
    ]
    assert undeclared == []


def test_the_notices_name_every_dependency():
    words = re.findall(r"[\w-]+", (ROOT / "THIRD_PARTY_NOTICES.md").read_text())
    assert DECLARED - set(map(canonicalize_name, words)) == set()


def test_the_lock_file_pins_every_dependency_within_its_range_and_names_no_address():
    lines = (ROOT / "packaging" / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    assert not any("://" in line for line in lines)

    extras = PROJECT["optional-dependencies"]
    groups = [PROJECT["dependencies"], extras["dev"], extras["bundle"]]
    for wanted in (Requirement(line) for group in groups for line in group):
        pinned = [pin for pin in pins if pin.name == canonicalize_name(wanted.name)]
        versions = [exact.version for pin in pinned for exact in pin.specifier]
        assert any(version in wanted.specifier for version in versions), (
            f"{wanted} is not locked: run packaging/lock"
        )
