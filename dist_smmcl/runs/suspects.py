"""The seeds as a list to check, the most suspect first."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy.special import expit

from dist_smmcl.io import arrow
from dist_smmcl.runs.listing import listing
from dist_smmcl.runs.review import Verdicts
from dist_smmcl.runs.rows import Rows


def suspects_table(rows: Rows, verdicts: Verdicts, show: Sequence[str] = (), count: int | None = None) -> pa.Table:
    """Return `id,given,suspicion,rival,note`. A class's only seed comes last, without a suspicion."""
    order = np.argsort(-verdicts.suspicion.get(), kind="stable")[:count]
    seeds, odds = rows.run.dataset.rows()[verdicts.seeds.get()[order]], verdicts.suspicion.get()[order]
    alone = np.isnan(odds)
    notes = arrow.from_strings(["only seed of its class: cannot be checked"])
    columns = {
        "given": rows.names_of(rows.labels[seeds]),
        "suspicion": arrow.unless(expit(odds.astype(float)).round(6), alone),
        "rival": rows.names_of(verdicts.rival.get()[order]),
        "note": notes.take(arrow.unless(np.zeros(len(order), np.int8), ~alone)),
    }
    return listing(rows, seeds, show, columns)
