"""A store in a folder."""

import errno
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Self

from dqn_dist.errors import DamagedError, MissingError, StoreError
from dqn_dist.runs.stores.base import in_use

SPOOL = ".pending"


class FolderLock:
    """The system lets go of it the moment that its holder dies."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file

    def confirm(self) -> None:
        pass

    def release(self) -> None:
        self._file.close()


class FolderStore:
    def __init__(self, path: Path) -> None:
        self.path, self.url = path, str(path)

    def child(self, name: str) -> Self:
        return type(self)(self.path / name)

    def children(self) -> list[str]:
        with self._using("", "list"):
            paths = self.path.iterdir() if self.path.exists() else []
            return sorted(path.name for path in paths if path.is_dir())

    def keys(self, folder: str = "") -> list[str]:
        with self._using(folder, "list") as root:
            files = (path for path in root.rglob("[!.]*") if path.is_file())
            return sorted(path.relative_to(self.path).as_posix() for path in files)

    def read(self, key: str) -> bytes:
        with self._using(key, "read") as path:
            try:
                return path.read_bytes()
            except (FileNotFoundError, NotADirectoryError):
                raise MissingError(f"{path} is missing.") from None
            except OSError as error:
                if error.errno == errno.EIO:  # a bad sector, which no retry will mend
                    raise DamagedError(f"{path} cannot be read: {error.strerror}.") from error
                raise

    def write(self, key: str, data: bytes) -> None:
        with self._using(key, "write") as path:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(f".{path.name}.partial")
            partial.write_bytes(data)
        self.upload(key, partial)

    def upload(self, key: str, staged: Path) -> None:
        with self._using(key, "write") as path:
            path.parent.mkdir(parents=True, exist_ok=True)
            _sync(staged)
            staged.replace(path)
            _sync(path.parent)

    def append(self, key: str, data: bytes) -> bool:
        with self._using(key, "write") as path, path.open("ab") as file:
            file.write(data)
        return True

    def delete(self, key: str) -> None:
        with self._using(key, "delete") as path:
            path.unlink(missing_ok=True)
            if key.count("/") > 1:
                with suppress(OSError):  # unless it holds something else
                    path.parent.rmdir()

    def spool(self) -> Path:
        return self.path / SPOOL  # on the same disk, so that an upload is a rename

    def claim(self) -> FolderLock | None:
        with self._using("", "create"):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self.path.mkdir()
            except FileExistsError:
                return None
        return self.lock(lambda _: None)

    def lock(self, say: Callable[[str], None]) -> FolderLock:
        with self._using(".lock", "lock") as path:
            file = path.open("a")
            for _ in range(10):  # `is_locked` holds it for an instant
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    return FolderLock(file)
                time.sleep(0.05)
        file.close()
        raise in_use(self.url)

    def is_locked(self) -> bool:
        try:
            with (self.path / ".lock").open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    @contextmanager
    def _using(self, key: str, verb: str) -> Iterator[Path]:
        try:
            yield self.path / key
        except OSError as error:
            raise StoreError(f"Cannot {verb} {self.path / key}: {error.strerror}.") from error


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
