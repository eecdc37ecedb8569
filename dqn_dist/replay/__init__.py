"""Compressed experience and the shards that hold it."""
