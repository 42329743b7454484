"""Runs of an earlier store format, brought to today's as they are read. Nothing in the store is rewritten.

Only runs need this. No other record of an earlier release is ever looked up, because its fingerprint differs.
"""

from typing import Any

type Record = dict[str, Any]


def migrated(run: Record, version: int) -> Record:
    """Return the record of a run that was written in format `version`."""
    for migrate in _STEPS[version - 1 :]:
        migrate(run)
    return run


def _from_format_1(run: Record) -> None:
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


def _rename(record: Record, **names: str) -> None:
    for old, new in names.items():
        record[new] = record.pop(old)


_STEPS = [_from_format_1]
FORMAT = len(_STEPS) + 1
