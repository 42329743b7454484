"""The curriculum loop and its parts: teachers, ADMM, learners and fusion."""
