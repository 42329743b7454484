"""What is special about some kinds of URL."""

S3_SCHEMES = ("s3://", "s3a://")
AZURE_CONTAINER = r"\b(?:abfss?|wasbs?|az)://[a-z0-9$-]+@"
"""In `abfss://container@account.dfs.core.windows.net`, what looks like a user is none."""
