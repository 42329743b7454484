"""Seeds that name rows by their numbers go astray when the rows move."""

import numpy as np

from dist_smmcl.dataset.matching import by_content, digests_by_row, numbered
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.errors import InputError
from dist_smmcl.io import Seeds
from dist_smmcl.jobs.versions import key_of
from dist_smmcl.runs.record import Run
from dist_smmcl.runs.rows import Rows


def check_seeds_follow_rows(latest: Run, dataset: Dataset, seeds: Seeds) -> None:
    """Refuse seeds that have stayed at their numbers since the latest run, while their rows have moved."""
    if key_of(latest.dataset) == dataset.key or not numbered(dataset.ids()) or not numbered(latest.dataset.ids()):
        return
    earlier = by_content(digests_by_row(latest.dataset), digests_by_row(dataset))
    size = max(dataset.size, latest.dataset.size)
    earlier = np.pad(earlier, (0, size - len(earlier)), constant_values=-1)
    arrived = (earlier >= 0) & (earlier != np.arange(size))
    displaced = arrived.copy()
    displaced[earlier[arrived]] = True
    if not displaced.any():
        return

    rows, codes = Rows(latest), {str(name): code for code, name in enumerate(seeds.classes.tolist())}
    renumbered = np.array([codes.get(name, -2) for name in latest.classes])
    then, now = np.full(size, -1), np.full(size, -1)
    then[np.flatnonzero(rows.is_seed)] = renumbered[rows.labels[rows.is_seed]]
    now[seeds.rows] = seeds.codes
    stayed = displaced & (now >= 0) & (now == then)
    followed = arrived & (now >= 0) & (now == then[earlier])
    # Either can happen by chance to a few seeds.
    astray = stayed & ~followed
    if astray.sum() > (followed & ~stayed).sum() and 2 * stayed.sum() > (displaced & (then != -1)).sum():
        row = int(astray.argmax())
        how = f"is the earlier row {earlier[row]}" if arrived[row] else f"has become row {(earlier == row).argmax()}"
        raise InputError(
            f"the rows have no ids, and have moved under {astray.sum():,} seeds since the latest run: row {row} {how}, "
            "but its seed has stayed. Renumber the seeds, or give the rows ids. If the seeds are right as they are, "
            "add --force or use a new store."
        )
