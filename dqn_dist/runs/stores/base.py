"""What every store can do."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol, Self

from dqn_dist.errors import InputError


class Lock(Protocol):
    def confirm(self) -> None:
        """Make sure that it is still held: `RunError` if it is not, `StoreError` if unknown."""

    def release(self) -> None: ...


class Store(Protocol):
    """Files under one prefix, by keys such as `snapshots/best.safetensors`.

    A write replaces a file whole and durably, so a reader sees the old one or the new one. Failures
    raise `StoreError`, and a file that is not there `MissingError`.
    """

    url: str

    def child(self, name: str) -> Self: ...

    def children(self) -> list[str]: ...

    def keys(self, folder: str = "") -> list[str]:
        """All the files in a folder, at any depth, in order."""

    def read(self, key: str) -> bytes: ...

    def write(self, key: str, data: bytes) -> None: ...

    def upload(self, key: str, staged: Path) -> None:
        """Write a file that waits under `spool()`, which may use it up."""

    def append(self, key: str, data: bytes) -> bool:
        """Add to a file's end, or return False if this store cannot."""

    def delete(self, key: str) -> None: ...

    def spool(self) -> Path:
        """A local folder, not yet made, in which files can wait for their upload."""

    def claim(self) -> Lock | None:
        """Take an unused prefix for a new run; None if it is in use."""

    def lock(self, say: Callable[[str], None]) -> Lock:
        """Become an existing run's only writer, or refuse if a live process is."""

    def is_locked(self) -> bool: ...


def in_use(url: str) -> InputError:
    return InputError(f"{url} is being written by another process. Stop that one first.")
