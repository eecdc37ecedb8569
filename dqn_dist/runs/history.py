"""A run's JSON Lines files."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from dqn_dist.errors import MissingError, StoreError
from dqn_dist.runs.stores.base import Store
from dqn_dist.runs.uploader import Uploader

FORMAT_VERSION = 1
PROGRESS, EVALUATIONS = "progress.jsonl", "evaluations.jsonl"
_BYTES_PER_ROW = 1_000_000  # that a store which cannot append is sent, on average


class History:
    """Rows, in order. A store that cannot append gets the whole file, less often as it grows."""

    def __init__(self, store: Store, uploader: Uploader, key: str) -> None:
        self._store, self._uploader, self._key = store, uploader, key
        self._text = bytearray()
        with suppress(MissingError):
            self._text += store.read(key)
        self._unsent_rows = 0

    def append(self, row: Mapping[str, object]) -> None:
        line = _line(row)
        self._text += line
        if not self._unsent_rows and not self._uploader.is_pending(self._key):
            with suppress(StoreError):  # the uploader will keep trying, and say so
                if self._store.append(self._key, line):
                    return
        self._unsent_rows += 1
        if self._unsent_rows * _BYTES_PER_ROW >= len(self._text):
            self.flush()

    def supersede(self, row: Mapping[str, object], field: str) -> None:
        """Append a row in place of the last ones that have the same value of `field`."""
        while True:
            start = self._text.rfind(b"\n", 0, -1) + 1
            if (parse_row(bytes(self._text[start:])) or {}).get(field) != row[field]:
                break
            del self._text[start:]
            self._unsent_rows += 1
        self.append(row)

    def flush(self) -> None:
        if self._unsent_rows:
            self._uploader.put(self._key, bytes(self._text))
            self._unsent_rows = 0


def parse_row(line: bytes) -> dict[str, Any] | None:
    """None for a line that a crash cut short."""
    with suppress(ValueError):
        if line.endswith(b"\n") and isinstance(row := json.loads(line), dict):
            return row
    return None


def _line(row: Mapping[str, object]) -> bytes:
    return json.dumps({"format_version": FORMAT_VERSION, **row}, allow_nan=False).encode() + b"\n"
