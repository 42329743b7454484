"""The estimators, and a finished run in Python."""
