"""Writes the contents of format-1.tar.xz into the current folder. Run it with the package of commit 5c2ff1f installed.

Each store has the tables that this release exported and predicted from it.
"""

import numpy as np
import pandas as pd

from dist_smmcl.cli import main


def call(line, status=0):
    assert main(line.split()) == status


def write_inputs():
    rng, truth, ids = np.random.default_rng(0), np.arange(330) % 3, np.array([f"r{row}" for row in range(330)])
    views = {name: 2.5 * np.eye(3, 4)[truth] + rng.normal(size=(330, 4)) for name in ("a", "b", "source")}
    views["noise"] = rng.normal(size=(330, 4))
    for name, view in views.items():
        table = pd.DataFrame(view.round(3), pd.Index(ids, name="id")).add_prefix("x")
        for part, rows in ("", table[:300]), ("-more", table[300:315]), ("-new", table[315:]):
            rows.to_csv(f"{name}{part}.csv")
    labels = pd.DataFrame({"id": ids, "label": np.array(["cat", "dog", "fox"])[truth]})
    labels.to_csv("truth.csv", index=False)
    labels[:300].to_csv("source-labels.csv", index=False)
    labels[:60].assign(audit=np.arange(60) >= 30).to_csv("seeds.csv", index=False)
    labels[:30].assign(label=np.roll(labels.label[:30], 1)).to_csv("wrong.csv", index=False)
    pd.DataFrame({"source": ids[:297], "target": ids[3:300]}).to_csv("edges.csv", index=False)


JOBS = {
    "appended": "label --view a.csv --view b.csv --labels seeds.csv",
    "muted": "label --view a.csv --view noise.csv --labels seeds.csv",
    "graph": "label --view a.csv --graph edges.csv --labels seeds.csv",
    "paper": "label --view a.csv --view b.csv --labels seeds.csv --preset paper",
    "priors": "label --view a.csv --source source.csv --source-labels source-labels.csv",
    "adapted": "adapt --view a.csv --source source.csv --source-labels source-labels.csv",
}

if __name__ == "__main__":
    write_inputs()
    for name, job in JOBS.items():
        store = f"--store {name}.zarr"
        call(f"{job} {store} --quiet")
        if name == "appended":
            call(f"label --append --view a-more.csv --view b-more.csv --labels seeds.csv {store} --quiet")
            call(f"label --labels wrong.csv --max-changed 0.1 {store} --quiet", 3)
            call(f"export {store} --run held --out held.csv")
        views = [f"--view {view}-new.csv" for view in ("a", "b", "noise") if f" {view}.csv" in job]
        call(f"export {store} --out {name}-labels.csv")
        call(f"predict {store} {' '.join(views)} --out {name}-predicted.csv")
