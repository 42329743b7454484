"""Records of an earlier store format, brought to today's as they are read. Nothing in the store is rewritten.

Runs, versions and graphs need this. No other earlier record is ever looked up, because its fingerprint differs.
"""

from itertools import accumulate, pairwise
from typing import Any

type Record = dict[str, Any]


def migrated(record: Record, version: int) -> Record:
    """Return a record that was written in format `version`."""
    for migrate in _STEPS[version - 1 :]:
        migrate(record)
    return record


def _from_format_1(run: Record) -> None:
    if "hints" not in run:  # another kind of record
        return
    _rename(run, inducer="inductive_model", hints="priors")
    run["algorithm"] = 1
    run["priors"] = [] if run["priors"] is None else [run["priors"]]
    for source in run["priors"]:
        _rename(source, labels="top", confidence="probabilities")
        source |= {"name": "source", "guesses": source["top"]}
    if run["adaptation"] is None:
        _dataset_from_format_1(run["dataset"])
    else:
        _rename(run["adaptation"], sharpness="inverse_temperature")
        (segment,) = run["dataset"]["segments"]
        run["dataset"] = {"kind": "rows", "sizes": segment["sizes"], "id_arrays": segment["ids"]}
        run["view_weights"] = []
    if (model := run["inductive_model"]) is not None:
        ridge = model["ridge"]
        model["metric"] = {"projection": ridge["guide"], "plain": 1.0 if ridge["guide"] is None else 0.5}
        ridge |= {"kind": "ridge", "exponents": ridge["landmarks"], "metric": model["metric"], "scale": 1.0}
        model["predictors"] = {"ridge": ridge, "graph": {"kind": "votes", "doubt": 0.003}}
        weights = {"ridge": model["ridge_weight"], "graph": model["graph_weight"]}
        model["fusion"] = {"weights": weights, "inverse_temperature": model["sharpness"]}


def _dataset_from_format_1(dataset: Record) -> None:
    _rename(dataset, unvetted="ingested", growth="appended")
    dataset |= {"kind": "dataset", "algorithm": "", "id_arrays": []}
    for segment in dataset["segments"]:
        segment["digests"] = []
        dataset["id_arrays"] += segment.pop("ids")
    for batch in dataset["batches"]:
        _rename(batch, sources="files")
    if dataset["appended"] is not None:
        _rename(dataset["appended"], strays="outliers")
    if dataset["ingested"] is not None:
        _dataset_from_format_1(dataset["ingested"])


def _from_format_2(value: Any) -> None:
    """Cut whole vectors into blocks, in every run and graph that the value holds."""
    if not isinstance(value, dict | list):
        return
    for each in value.values() if isinstance(value, dict) else value:
        _from_format_2(each)
    if isinstance(value, dict) and "array" in _entry(value, "degrees") and "bounds" in value:
        _cut(value, "degrees", value["bounds"])
    if isinstance(value, dict) and "array" in _entry(value, "status") and "dataset" in value:
        sizes = [size for each in value["dataset"].get("segments", [value["dataset"]]) for size in each["sizes"]]
        for name in ("status", "rounds", "support", "audited"):
            if value.get(name) is not None:
                _cut(value, name, [0, *accumulate(sizes)])


def _entry(record: Record, name: str) -> Record:
    return entry if isinstance(entry := record.get(name), dict) else {}


def _cut(record: Record, name: str, bounds: list[int]) -> None:
    record[name] = {"blocks": [record[name] | {"rows": rows} for rows in pairwise(bounds)]}


def _rename(record: Record, **names: str) -> None:
    for old, new in names.items():
        record[new] = record.pop(old)


_STEPS = [_from_format_1, _from_format_2]
FORMAT = len(_STEPS) + 1
