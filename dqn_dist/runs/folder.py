"""A run's folder."""

import itertools
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Self

from dqn_dist.config.files import to_toml
from dqn_dist.config.settings import Settings
from dqn_dist.errors import InputError, RunError
from dqn_dist.runs.snapshots import Snapshot

ROW_FORMAT_VERSION = 1
MAX_NAME_BYTES = 100


class RunFolder:
    """Files are replaced whole, so a reader never sees half a snapshot."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def create(cls, store: str, name: str | None, settings: Settings) -> Self:
        """Claim a folder that no other run has, and write the settings there."""
        if "://" in store:
            raise InputError(f"The store must be a folder, and {store!r} is a URL.")
        names = _default_names(settings) if name is None else [_checked(name)]
        try:
            root = Path(store).expanduser()
            root.mkdir(parents=True, exist_ok=True)
            path = next((root / name for name in names if _claim(root / name)), None)
            if path is None:
                raise InputError(f"{root / str(name)} already exists. Choose another name.")
            (path / "snapshots").mkdir()
        except OSError as error:
            raise InputError(
                f"Cannot make a run in {store}: {error.strerror}. Choose another store."
            ) from error
        folder = cls(path)
        folder._replace("config.toml", to_toml(settings).encode())
        return folder

    def write_snapshot(self, label: str, snapshot: Snapshot) -> None:
        self._replace(f"snapshots/{label}.safetensors", snapshot.to_bytes())

    def append(self, name: str, row: Mapping[str, object]) -> None:
        """Add a line to a JSON Lines file."""
        line = json.dumps({"format_version": ROW_FORMAT_VERSION, **row}, allow_nan=False)
        with _writing(self.path / name) as path, path.open("a") as file:
            file.write(line + "\n")

    def _replace(self, name: str, data: bytes) -> None:
        with _writing(self.path / name) as path:
            partial = path.with_name(f".{path.name}.partial")
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)


@contextmanager
def _writing(path: Path) -> Iterator[Path]:
    try:
        yield path
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.") from error


def _claim(path: Path) -> bool:
    try:
        path.mkdir()
    except FileExistsError:
        return False
    return True


def _default_names(settings: Settings) -> Iterator[str]:
    stem = f"{settings.run.game}-{settings.recipe}-{datetime.now():%Y%m%d-%H%M%S}"
    return itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))


def _checked(name: str) -> str:
    name = name.strip()
    plain = name.isprintable() and not name.startswith(".") and not {"/", "\\"} & set(name)
    if not plain or not 0 < len(name.encode()) <= MAX_NAME_BYTES:
        raise InputError(
            f"{name!r} cannot name a run. Use 1 to {MAX_NAME_BYTES} bytes of printable text "
            "with no slash and no leading dot; --store says where the run goes."
        )
    return name
