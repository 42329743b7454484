"""Guided Subspace Learning: labels for one domain from those of another."""
