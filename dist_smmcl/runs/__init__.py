"""What a run hands back: labels, support, an estimate of its accuracy, and tables."""
