"""A seeded campaign of faults: flipped bits, cut files, kills and a full disk.

Usage: python -m tests.chats.faults FIRST_SEED COUNT [version-1]

It prints how each kind of fault ended, and the seed of any that was silent or harmed a backup.
`version-1` flips bits in a store of the first release, where no checksum can show them all.
"""

import logging
import os
import random
import shutil
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from tests.chats.faults import on_files, on_store

SHARES = {
    on_store.flip_store: 34,
    on_store.cut_store: 7,
    on_store.flip_log: 3,
    on_store.cut_log: 2,
    on_store.flip_backup: 4,
    on_store.cut_backup: 2,
    on_store.flip_both: 4,
    on_store.kill_in_use: 4,
    on_store.kill_in_repair: 3,
    on_store.kill_in_upgrade: 2,
    on_store.fill_disk_in_use: 3,
    on_store.fill_disk_in_repair: 2,
    on_store.fill_disk_in_upgrade: 2,
    on_files.flip_settings: 12,
    on_files.cut_settings: 3,
    on_files.flip_budget: 7,
    on_files.cut_budget: 2,
    on_files.kill_in_saving: 2,
    on_files.fill_disk_in_saving: 2,
}
# Every 100 seeds hold exactly these shares, and the first few hold one of each kind.
FAULTS = [*SHARES, *(fault for fault, share in SHARES.items() for _ in range(share - 1))]


def main(first, count, faults):
    logging.disable()
    endings = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        os.environ["KFLASH_CHAT_HOME"] = str(home)
        on_store.prepare(Path(scratch))
        for seed in range(first, first + count):
            fault = faults[seed % len(faults)]
            shutil.rmtree(home, ignore_errors=True)
            try:
                ending = fault(random.Random(seed), home)
            except Exception:  # noqa: BLE001  (every failure is counted and shown)
                ending = "FAILED"
                print(f"Seed {seed}, {fault.__name__}:\n{traceback.format_exc()}", file=sys.stderr)
            endings[fault.__name__, ending] += 1
    for (name, ending), times in sorted(endings.items()):
        print(name, ending, times, sep="\t")
    return any(ending == "FAILED" for _, ending in endings)


if __name__ == "__main__":
    chosen = [on_store.flip_version_1] if sys.argv[3:] == ["version-1"] else FAULTS
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2]), chosen))
