"""The learners, their fusion, and their cross-validation on the seeds."""
