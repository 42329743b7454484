"""Whole jobs: labelling, adapting, and publishing their runs."""
