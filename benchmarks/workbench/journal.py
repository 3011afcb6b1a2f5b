"""An append-only file of finished work, so that nothing is done twice."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self.entries: dict[str, Any] = {}
        for line in path.read_text(encoding="utf-8").splitlines() if path.exists() else ():
            try:
                key, value = json.loads(line)
            except ValueError:
                continue  # cut short by an interruption
            self.entries[key] = value

    def once(self, key: str, work: Callable[[], Any]) -> Any:
        if key not in self.entries:
            self.put(key, work())
        return self.entries[key]

    def put(self, key: str, value: Any) -> None:
        self.entries[key] = value
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock, self._path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps([key, value]))
