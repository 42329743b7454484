"""A run's report: one HTML file that needs nothing else, and runs no script."""

import html
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np
import pyarrow as pa

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.encoders.record import Encoding
from dist_smmcl.io import arrow
from dist_smmcl.io.ids import find_rows
from dist_smmcl.io.output import write_page
from dist_smmcl.runs.acceptance import accepted_rows
from dist_smmcl.runs.listing import listing
from dist_smmcl.runs.record import Run
from dist_smmcl.runs.report import charts
from dist_smmcl.runs.report.confusions import class_scores, commonest_confusions
from dist_smmcl.runs.report.landscape import draw_map, find_seedless, sample_points
from dist_smmcl.runs.report.pictures import class_examples, image_view, pictures_by_id
from dist_smmcl.runs.review import Trial, Verdicts
from dist_smmcl.runs.rows import Rows
from dist_smmcl.runs.suggest import suggestions
from dist_smmcl.runs.suspects import suspects_table

LISTED_SUSPECTS, LISTED_SUGGESTIONS = 15, 24
PRECISIONS = 0.9, 0.95, 0.99


@dataclass(frozen=True, repr=False)
class Report:
    html: str

    def save(self, target: str | os.PathLike[str]) -> None:
        """Write the page to a path or URL."""
        write_page(self.html, os.fspath(target))

    def _repr_html_(self) -> str:
        # A frame keeps the page's style and the notebook's apart.
        return f'<iframe sandbox srcdoc="{html.escape(self.html)}" style="width:100%;height:48em;border:0"></iframe>'


def make_report(
    work: Workspace, run: Run, number: int | str | None, review: tuple[Verdicts, Trial] | None, show: Sequence[str]
) -> Report:
    rows, estimate = Rows(run), run.estimate
    seeds, inferred, unreached = run.counts()
    page: dict[str, Any] = {
        "run": run,
        "number": number,
        "counts": {"seeds": seeds - len(run.audit.get()), "inferred": inferred, "unreached": unreached},
        "audit": len(run.audit.get()),
        "classes": _classes(rows),
        "confusions": commonest_confusions(run),
        "curriculum": charts.curriculum(rows),
        "admm": charts.admm(run.history),
    }
    if estimate is not None:
        page["precision"] = charts.precision(estimate, rows.confidence[rows.inferred])
        page["acceptable"] = {precision: int(accepted_rows(rows, precision).sum()) for precision in PRECISIONS}
    if review is not None:
        verdicts, page["trial"] = review
        page["difficulty"] = charts.difficulty(page["trial"])
        page["unchecked"] = int(np.isnan(verdicts.suspicion.get()).sum())
        checked = len(verdicts.seeds.get()) - page["unchecked"]
        page["suspects"] = _records(suspects_table(rows, verdicts, show, min(LISTED_SUSPECTS, checked)), 4)
    if run.featured is not None:
        sample = sample_points(work, rows, run.featured)
        page["regions"], page["map"] = find_seedless(rows, sample), draw_map(rows, sample)
        named = np.unique([row for each in (*page["regions"], page["map"]) for row in each.rows])
        page["items"] = dict(zip(named.tolist(), _records(listing(rows, named, show, {}), 0), strict=True))
    if (images := image_view(run)) is not None:
        page |= _pictured(work, rows, images, page)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"count": "{:,}".format, "share": "{:.1%}".format}
    return Report(environment.get_template("page.html").render(page))


def _pictured(work: Workspace, rows: Rows, images: Encoding, page: dict[str, Any]) -> dict[str, Any]:
    """Return what only a page of images has: examples of the classes, suggestions, and the thumbnails."""
    run, examples = rows.run, class_examples(rows)
    unlabelled, rng = rows.positions[~rows.is_seed], np.random.default_rng(list(run.key.encode()))
    count, suggested = min(LISTED_SUGGESTIONS, len(unlabelled)), np.zeros(0, int)
    if count:
        suggested = run.dataset.rows()[suggestions(work, run, unlabelled, count, rng)]
    suspects = arrow.from_strings(str(row["id"]) for row in page.get("suspects", []))
    groups: list[Any] = [suggested, find_rows(suspects, run.dataset.size, run.dataset.ids()), *examples.values()]
    groups += [region.rows for region in page.get("regions", [])]
    return {
        "examples": {name: rows.ids_of(np.array(own, int)).to_pylist() for name, own in examples.items()},
        "suggested": listing(rows, suggested, (), {"guess": rows.names_of(rows.labels[suggested])}).to_pylist(),
        "pictures": pictures_by_id(images, rows, np.unique(np.concatenate(groups)).astype(int)),
    }


def _records(table: pa.Table, own: int) -> list[dict[str, Any]]:
    """Return the rows of a listing, with the user's columns, which stand before the `own` last ones, as `shown`."""
    names = table.column_names[1 : table.num_columns - own]
    return [row | {"shown": [row[name] for name in names if row[name]]} for row in table.to_pylist()]


def _classes(rows: Rows) -> list[dict[str, Any]]:
    """Return each class's counts, the largest first."""
    names, inferred = rows.run.classes, rows.labels[rows.inferred]
    seeds, counts = (np.bincount(labels, minlength=len(names)) for labels in (rows.labels[rows.is_seed], inferred))
    confidence = np.bincount(inferred, rows.confidence[rows.inferred], len(names)) / np.maximum(counts, 1)
    scores = class_scores(rows.run)
    return [
        scores[each]
        | {
            "name": names[each],
            "seeds": seeds[each],
            "rows": seeds[each] + counts[each],
            "confidence": confidence[each],
        }
        for each in np.argsort(-seeds - counts, kind="stable")
    ]
