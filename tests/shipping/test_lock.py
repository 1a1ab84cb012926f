import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def test_the_lock_file_pins_every_dependency_within_its_range_and_names_no_address():
    lines = (ROOT / "packaging" / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    assert not any("://" in line for line in lines)

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    groups = [project["dependencies"], extras["dev"], extras["bundle"]]
    for wanted in (Requirement(line) for group in groups for line in group):
        pinned = [pin for pin in pins if pin.name == canonicalize_name(wanted.name)]
        versions = [exact.version for pin in pinned for exact in pin.specifier]
        assert any(version in wanted.specifier for version in versions), (
            f"{wanted} is not locked: run packaging/lock"
        )
