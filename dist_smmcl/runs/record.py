"""A finished run: the record that the store publishes."""

from enum import IntEnum

import numpy as np
from msgspec import Struct

from dist_smmcl.adapt.model import Adaptation
from dist_smmcl.cluster.usage import StageUsage
from dist_smmcl.config.recipe import ALGORITHM_VERSION
from dist_smmcl.config.settings import Settings
from dist_smmcl.curriculum.loop import Summary
from dist_smmcl.dataset.adjacency import Quality
from dist_smmcl.dataset.record import Dataset, RowIndex
from dist_smmcl.dataset.reduction import Reduction
from dist_smmcl.learners.calibration import Calibration
from dist_smmcl.learners.inductive import InductiveModel
from dist_smmcl.learners.priors import Priors
from dist_smmcl.learners.scores import Scores
from dist_smmcl.runs.accuracy import Estimate
from dist_smmcl.store import Ref, Vector


class Status(IntEnum):
    SEED = 0
    INFERRED = 1
    UNREACHED = 2


STATUSES = [status.name.lower() for status in Status]


class Run(Struct, frozen=True):
    """Arrays are by position. Classes are numbers into `classes`."""

    key: str
    settings: Settings
    dataset: Dataset | RowIndex
    """GSL keeps no features, only its model."""
    classes: list[str]
    scores: list[Scores]
    status: Vector
    """Each row's `Status`."""
    rounds: Vector
    support: Vector
    audit: Ref
    """Positions."""
    view_weights: list[Ref]
    """For each block, how much each of `dataset.view_weights()` counted for each row."""
    graphs: dict[str, Quality]
    history: list[Summary]
    estimate: Estimate | None
    seconds: dict[str, float]
    adaptation: Adaptation | None = None
    """The model of a run that GSL labelled."""
    inductive_model: InductiveModel | None = None
    priors: list[Priors] = []
    """The sources of guesses, which later runs on these rows go on using."""
    class_shares: dict[str, float] | None = None
    """Those that the user gave, summing to 1."""
    audited: Vector | None = None
    """Which positions the audit can speak for, if not all: the others came or changed after it was drawn."""
    calibration: Calibration | None = None
    choices: str = ""
    """What the default chose from the data, in words."""
    description: list[str] = []
    """What the input was read as."""
    stages: list[str] = []
    """The commits that a later run on these rows can reuse, and that pruning therefore keeps."""
    usage: dict[str, StageUsage] = {}
    """For each stage, the CPU seconds and the store's traffic of the driver and of the tasks."""
    published: float = 0.0
    """Seconds since the epoch."""
    algorithm: int = ALGORITHM_VERSION

    @property
    def method(self) -> str:
        return "gsl" if self.adaptation is not None else self.settings.method_name

    def in_audit(self) -> Vector:
        audit = np.sort(self.audit.get())
        return Vector.scattered(audit, np.ones(len(audit), bool), False, self.dataset.bounds)

    def counts(self) -> list[int]:
        """Return how many rows have each `Status`."""
        return np.sum([np.bincount(block.get(), minlength=len(Status)) for block in self.status.blocks], 0).tolist()

    @property
    def featured(self) -> Dataset | None:
        """The data set, if the run keeps features of its rows."""
        return self.dataset if isinstance(self.dataset, Dataset) and self.dataset.names else None

    @property
    def reductions(self) -> list[Reduction]:
        """How new rows' views are scaled."""
        if self.adaptation is not None:
            return self.adaptation.reductions
        return [] if self.featured is None else self.featured.reductions
