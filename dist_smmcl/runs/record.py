"""A finished run: the record that the store publishes."""

from msgspec import Struct

from dist_smmcl.adapt.model import Adaptation
from dist_smmcl.config.settings import Settings
from dist_smmcl.curriculum.loop import Summary
from dist_smmcl.dataset.adjacency import Quality
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.learners.inductive import InductiveModel
from dist_smmcl.learners.priors import Priors
from dist_smmcl.learners.scores import Scores
from dist_smmcl.runs.accuracy import Estimate
from dist_smmcl.store import Ref

STATUSES = SEED, INFERRED, UNREACHED = "seed", "inferred", "unreached"


class Run(Struct, frozen=True):
    """Arrays are by position. Classes are numbers into `classes`."""

    key: str
    settings: Settings
    dataset: Dataset
    classes: list[str]
    scores: list[Scores]
    status: Ref
    """Numbers into STATUSES."""
    rounds: Ref
    support: Ref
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
    priors: Priors | None = None
    """What a source domain predicted, which later runs on these rows go on using."""
    stages: list[str] = []
    """The commits that a later run on these rows can reuse, and that pruning therefore keeps."""
    published: float = 0.0
    """Seconds since the epoch."""

    @property
    def method(self) -> str:
        if self.adaptation is not None:
            return "gsl"
        return self.settings.preset if self.settings.method == "smmcl" else self.settings.method
