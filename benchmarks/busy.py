"""Does the next launch have its trees back, after a launch beside other programs?

python -m benchmarks.busy [--trials 10]

Each trial starts from an empty home. It writes three replies while five processes are each busy 40%
of the time, and then edits code in a new launch on the idle machine. A trial passes if that reply
has at least three quarters of the tokens a round that a fresh budget gives.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from app.bench.prompts import shipped_prompts

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BUSY = """
import random, time
while True:
    spell = random.uniform(0.02, 0.4)
    end = time.monotonic() + 0.4 * spell
    while time.monotonic() < end:
        pass
    time.sleep(0.6 * spell)
"""


@contextmanager
def busy_machine() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(5):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", BUSY]))
            stack.callback(process.kill)
        yield


def tokens_a_round(home: Path, prompt: str) -> float:
    """One launch. Only the budget carries over, so that no reply gains from another's text."""
    shutil.rmtree(home / "recycling", ignore_errors=True)
    command = [sys.executable, "-m", "app", "ask", prompt, "--model", MODEL, "--drafter", "lookup"]
    command += ["--max-tokens", "128", "--ignore-eos", "--json"]
    environment = os.environ | {"KFLASH_CHAT_HOME": str(home)}
    reply = subprocess.run(command, env=environment, capture_output=True, check=True)
    return float(json.loads(reply.stdout)["tokens_per_round"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10)
    trials = parser.parse_args().trials
    prompts = shipped_prompts()
    edit = next(prompt.text for prompt in prompts if prompt.name == "edit-rename")
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        fresh, passed = tokens_a_round(home, edit), 0
        print(f"A fresh budget edits code at {fresh:.2f} tokens a round.")
        for trial in range(trials):
            shutil.rmtree(home / "budgets")
            with busy_machine():
                for number in range(3):
                    tokens_a_round(home, prompts[(3 * trial + number) % len(prompts)].text)
            after = tokens_a_round(home, edit)
            passed += after >= 0.75 * fresh
            print(f"Trial {trial + 1}: {after:.2f}", flush=True)
    print(f"{passed} of {trials} launches had their trees back.")


if __name__ == "__main__":
    main()
