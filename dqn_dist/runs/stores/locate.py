"""From a path or a URL to a store."""

from pathlib import Path

from dqn_dist.errors import InputError
from dqn_dist.runs.stores.base import Store
from dqn_dist.runs.stores.folder import FolderStore


def open_store(location: str) -> Store:
    scheme, is_url, rest = location.strip().partition("://")
    if not is_url:
        return FolderStore(Path(location).expanduser())
    bucket, *parts = rest.split("/")
    if scheme.lower() != "s3" or not bucket:
        raise InputError(f"{location!r} is neither a folder nor a URL like s3://bucket/prefix.")
    from dqn_dist.runs.stores.s3 import S3Store  # boto3 is slow to import

    return S3Store(bucket, "".join(f"{part}/" for part in parts if part))
