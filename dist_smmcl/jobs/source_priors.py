"""Labelling with the help of a labelled source domain: GSL's confident predictions become priors."""

from dataclasses import dataclass, replace

import numpy as np

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection, Seeds, limits
from dist_smmcl.io.seeds import look_alikes
from dist_smmcl.jobs.adapt import plan_adaptation, predict_target
from dist_smmcl.learners.priors import Priors
from dist_smmcl.store import Held


@dataclass(frozen=True)
class SourceDomain:
    rows: Collection
    seeds: Seeds


def with_classes(theirs: np.ndarray, seeds: Seeds) -> Seeds:
    """Return the target's seeds, numbered among their own classes and the source's."""
    if not len(seeds.rows):
        return replace(seeds, classes=theirs)
    if not set(theirs.tolist()) & set(seeds.classes.tolist()):
        raise InputError(
            f"the seeds and the source have no class in common: one has {seeds.classes.tolist()[0]!r}, and the other "
            f"{theirs.tolist()[0]!r}. Name the classes alike in both."
        )
    classes = np.union1d(seeds.classes, theirs)
    limits.enforce(
        "The seeds and the source", len(classes), limits.MAX_CLASSES, "classes", "Check that these are labels."
    )
    notes = list(dict.fromkeys([*seeds.notes, *look_alikes(classes)]))
    return replace(seeds, classes=classes, codes=np.searchsorted(classes, seeds.classes)[seeds.codes], notes=notes)


def priors_from(work: Workspace, source: SourceDomain, target: Collection, settings: Settings) -> Priors:
    """Return GSL's predictions for the target."""
    classes = [str(name) for name in source.seeds.classes.tolist()]
    plan_adaptation(source.rows, target, len(classes), settings, work.engine)  # refuses what cannot fit
    labels, confidence = predict_target(work, source.rows, source.seeds, target, settings)
    return Priors(classes, Held(labels), Held(confidence))
