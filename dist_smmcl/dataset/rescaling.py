"""Other scalings and weights of a data set's views. Each is a linear map of the stored features."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs
from scipy import linalg

from dist_smmcl.dataset.joining import MUTED, Joining
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.store import ArrayWriter

SCALINGS = WHITENED, PLAIN, AS_GIVEN, STANDARDISED = "whitened", "not whitened", "in its own units", "as z-scores"


@dataclass(frozen=True)
class ViewChoice:
    scalings: tuple[str, ...]
    weights: tuple[float, ...]
    """The views' shares of the joined variance are in proportion to these."""

    @classmethod
    def weighted(cls, weights: np.ndarray) -> ViewChoice:
        """Return the scaling that the views were ingested with."""
        return cls((WHITENED,) * len(weights), tuple(weights.tolist()))

    def with_scaling(self, view: int, scaling: str) -> ViewChoice:
        return replace(self, scalings=(*self.scalings[:view], scaling, *self.scalings[view + 1 :]))

    def with_factor(self, view: int, factor: float) -> ViewChoice:
        return replace(self, weights=(*self.weights[:view], factor * self.weights[view], *self.weights[view + 1 :]))

    @property
    def variances(self) -> list[float]:
        return [weight / sum(self.weights) if weight else MUTED for weight in self.weights]


@dataclass(frozen=True)
class Rescaler:
    columns: list[slice]
    variances: list[float]
    maps: list[dict[str, np.ndarray]]
    """For each view, the matrix of every other scaling that it allows. Each keeps the view's variance."""

    @classmethod
    def of(cls, dataset: Dataset) -> Rescaler:
        joining, maps = dataset.joining, []
        for columns, reduction, unmixing in zip(dataset.columns, dataset.reductions, joining.unmixings(), strict=True):
            covariance = joining.covariance.get()[columns, columns].astype(float)
            variances = np.einsum("ij,ij->j", unmixing, covariance @ unmixing)
            factors = {PLAIN: np.ones(len(variances))}
            if reduction.basis is None and not reduction.unit:  # otherwise the columns are no longer the user's
                varies = (reduction.factors.get() > 0) & (variances > 1e-12 * variances.max())
                factors[AS_GIVEN] = varies / np.where(varies, reduction.factors.get(), 1)
                factors[STANDARDISED] = varies / np.sqrt(np.where(varies, variances, 1))
            maps.append(_distinct(unmixing, factors, variances, np.trace(covariance)))
        return cls(dataset.columns, joining.variances, maps)

    def effective(self, choice: ViewChoice) -> ViewChoice:
        """Return the choice with the plain scaling for each view that has no such other one."""
        pairs = zip(choice.scalings, self.maps, strict=True)
        return replace(choice, scalings=tuple(name if name in {WHITENED, *maps} else PLAIN for name, maps in pairs))

    def apply(self, points: np.ndarray, choice: ViewChoice) -> np.ndarray:
        rescaled = np.empty_like(points)
        for view, columns in enumerate(self.columns):
            factor, scaling = (choice.variances[view] / self.variances[view]) ** 0.5, choice.scalings[view]
            if scaling == WHITENED:
                rescaled[:, columns] = points[:, columns] * factor
            else:
                rescaled[:, columns] = points[:, columns] @ (factor * self.maps[view][scaling]).astype(points.dtype)
        return rescaled

    def joining(self, joining: Joining, choice: ViewChoice, writer: ArrayWriter) -> Joining:
        """Return the joining that gives the rescaled features at once."""
        covariance = joining.covariance.get()
        mixings = self.apply(linalg.block_diag(*joining.matrices()).astype(covariance.dtype), choice)
        return structs.replace(
            joining,
            variances=choice.variances,
            mixings=[writer.put(mixings[columns, columns]) for columns in self.columns],
            covariance=writer.put(self.apply(self.apply(covariance, choice).T, choice)),
            scalings=list(choice.scalings),
            chosen_weights=list(choice.weights),
        )


def _distinct(
    unmixing: np.ndarray, factors: dict[str, np.ndarray], variances: np.ndarray, total: float
) -> dict[str, np.ndarray]:
    """Return a map of the `total` variance for each set of column factors that is not nearly the plain one."""
    maps = {}
    for name, each in factors.items():
        scaled = variances * each * each
        departure = np.abs(scaled / max(scaled.sum(), 1e-300) - variances / max(variances.sum(), 1e-300)).sum()
        if name == PLAIN or departure > 0.05:
            maps[name] = unmixing * each * (total / max(scaled.sum(), 1e-300)) ** 0.5
    return maps
