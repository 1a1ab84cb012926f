"""Keeps a budget across launches: one file for each model, drafter, chip and kernel version."""

import hashlib
import json
from pathlib import Path

from app import paths
from app.engine.budget.budget import Budget
from app.stored import StoredJson

FORMAT_VERSION = 1


class BudgetFile(StoredJson[Budget]):
    def __init__(self, path: Path, key: dict[str, str]) -> None:
        super().__init__(path, "budget", FORMAT_VERSION, Budget.from_json)
        self._key = key

    @classmethod
    def for_key(cls, key: dict[str, str]) -> "BudgetFile":
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
        return cls(paths.data_dir() / "budgets" / f"{digest[:16]}.json", key)

    def store(self, budget: Budget) -> None:
        self.save({"key": self._key, **budget.to_json()})
