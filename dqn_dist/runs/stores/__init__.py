"""Where runs live: a folder, or a bucket on S3 or a compatible server."""
