"""What a run did, in a few lines of text."""

import numpy as np

from dist_smmcl.runs.export import acceptance_threshold, accepted
from dist_smmcl.runs.record import Run


def summarise(run: Run, min_precision: float | None = None) -> str:
    seeds, inferred, unreached = np.bincount(run.status.get(), minlength=3)
    lines = [
        f"{run.dataset.size:,} rows, {len(run.classes):,} classes: "
        f"{seeds:,} seeds, {inferred:,} inferred, {unreached:,} unreached"
    ]
    if unreached and run.adaptation is not None:
        lines.append("The unreached rows have no view.")
    elif unreached:
        lines.append("No path leads from an unreached row to a seed. Label some of them, or raise `n_neighbors`.")
    for name, quality in run.graphs.items():
        if quality.method in ("cells", "pynndescent"):
            lines.append(
                f"Neighbours of {name}: recall {quality.recall:.3f}, {quality.stretch:.1%} further than the true ones"
            )
    if weights := run.dataset.view_weights():
        lines.append("View weights: " + ", ".join(f"{name} {weight:.2f}" for name, weight in weights.items()))
    if run.estimate is not None:
        lines.append(run.estimate.describe())
    if min_precision is not None:
        confidence = np.concatenate([block.probabilities.get()[:, 0].copy() for block in run.scores])
        count = accepted(run.status.get(), confidence, acceptance_threshold(run, min_precision)).sum() - seeds
        lines.append(f"{count:,} inferred rows are accepted at a precision of {min_precision:.1%}")
        if run.estimate is None or run.estimate.basis != "audit":
            lines.append("  That bound holds only if the seeds are a random sample. Mark a random audit to be sure.")
    return "\n".join(lines)
