"""What a run did, in a few lines of text."""

from dist_smmcl.learners.scores import confidence_of
from dist_smmcl.runs.acceptance import accepted_positions, enough_audit
from dist_smmcl.runs.record import Run, Status
from dist_smmcl.runs.rows import Rows

SURVEYED_ROWS = 1_000_000
"""Those whose confidence shows how large an audit must be."""


def summarise(run: Run, min_precision: float | None = None) -> str:
    seeds, inferred, unreached = run.counts()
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
    if run.choices:
        lines.append(f"Chosen: {run.choices}")
    if weights := run.dataset.view_weights():
        lines.append("View weights: " + ", ".join(f"{name} {weight:.2f}" for name, weight in weights.items()))
    lines += _guesses(run)
    if run.estimate is not None:
        lines.append(run.estimate.describe())
    if min_precision is not None:
        count = sum(int(block.get().sum()) for block in accepted_positions(run, min_precision).blocks)
        lines.append(f"{count:,} inferred rows are accepted at a precision of {min_precision:.1%}")
        if not count and inferred:
            step = inferred // SURVEYED_ROWS + 1
            surveyed = confidence_of(run.scores).map(
                lambda own, status: own[status == Status.INFERRED][::step].copy(), run.status
            )
            size = enough_audit(surveyed.get(), min_precision)
            advice = (
                f"A new random audit of about {size:,} rows should be enough: `suggest --audit {size}`." if size else ""
            )
            lines.append(
                "  " + (advice or "No audit is likely to change that, since too few rows are sure. Add seeds.")
            )
        elif run.estimate is None or run.estimate.basis != "audit":
            lines.append("  That bound holds only if the seeds are a random sample. Mark a random audit to be sure.")
    return "\n".join(lines)


def _guesses(run: Run) -> list[str]:
    if not run.priors:
        return []
    lines, labels = [], Rows(run).labels
    for source in run.priors:
        guesses = source.numbers_in(run.classes)[source.guesses.get()]
        guessed = guesses >= 0
        overruled = (guessed & (guesses != labels[: len(guesses)])).sum()
        trust = f"trust {source.trust:.2g}" if source.trust else "ignored, as no better than chance on the seeds"
        lines.append(f"Guesses {source.name!r}: {overruled:,} of {guessed.sum():,} overruled; {trust}")
    if run.estimate is None:
        lines.append("No labelled row has checked these labels or their confidence. Draw some: `suggest --audit 300`.")
    return lines
