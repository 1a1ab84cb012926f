"""The exact source that MLX would hand to Apple's compiler, and its host translation."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import mlx.core as mx

FOLDER = Path(__file__).parent
THREADGROUP_ARRAY = re.compile(r"^\s*threadgroup \w+ (\w+)\[.*;", re.MULTILINE)


def sources_of(function, *arrays):
    """Traces `function`, which is the only way to call a Metal kernel without a GPU."""
    found = []

    def collect(node):
        if node.get("name") == "CustomKernel":
            found.append(Source(node["arguments"][1]))

    mx.export_function(collect, function, *arrays)
    return found


@dataclass(frozen=True)
class Source:
    text: str

    @property
    def parameters(self):
        """(type, name, attribute) of each, such as ("const device float*", "q", "buffer(0)")."""
        return re.findall(r"^  (.+) (\w+) \[\[(.+)\]\]", self.text, re.MULTILINE)

    @property
    def instance(self):
        """The function's name with its template arguments."""
        return re.search(r"decltype\((.+?)\) ", self.text)[1]

    def for_host(self):
        """Attributes go, and threadgroup arrays turn static as groups run one at a time."""
        function = self.text[: self.text.rindex("template [[host_name")]
        function = re.sub(r"\[\[.+?\]\]", "", function)
        function = THREADGROUP_ARRAY.sub(r"static \g<0> scramble(\1, sizeof(\1));", function)
        if arrays := THREADGROUP_ARRAY.findall(self.text):
            size = " + ".join(f"sizeof({name})" for name in arrays)
            limit = f'static_assert({size} <= 32768, "too much threadgroup memory");'
            function = f"{function.rstrip().removesuffix('}')}{limit}\n}}\n"
        return f'#include "{FOLDER / "language.h"}"\n{function}'

    def lint(self):
        """What clang finds with address spaces in force; empty if nothing."""
        # A C-style cast can change a pointer's address space unnoticed, so none is allowed.
        warnings = ["-Wall", "-Wold-style-cast", "-Wvla", "-Wshadow", "-Wdouble-promotion"]
        result = subprocess.run(
            [
                "clang++",
                "-std=c++17",
                "-fsyntax-only",
                "-DLINT",
                "-Werror",
                *warnings,
                "-xc++",
                "-",
            ],
            input=f"{self.for_host()}auto* instance = &{self.instance};\n",
            capture_output=True,
            text=True,
        )
        return result.stderr
