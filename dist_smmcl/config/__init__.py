"""What a job is asked to do: its settings, its request and its recipe."""
