"""GSL's part of the recipe."""

from msgspec import Struct


class SubspaceRecipe(Struct, frozen=True):
    """The published method. These are its authors' values, but for the first pseudo-labels."""

    alpha: float = 0.1
    beta: float = 17.0
    mu: float = 0.1
    rho: float = 1.01
    iterations: int = 5
    """Eq. 5 is least at P = M = 0, so the iterations stop early."""
    rounds: int = 10
    logistic_penalty: float = 0.1
    logistic_rows: int = 10_000
    logistic_steps: int = 200
    """The first pseudo-labels come from logistic regression, which needs no tuning on the target as an SVM does."""


class SelfTrainingRecipe(Struct, frozen=True):
    penalty: float = 4.0
    """Strong, so that the ridge follows clusters and not single pseudo-labels."""
    rounds: int = 12
    transport_rounds: int = 9
    """The last rounds are free, so that rows which transport put in the wrong class can leave it."""
    inverse_temperature: float = 2.5
    """Of the pseudo-labels, per standard deviation of the scores. Hard ones would lock in the first mistakes."""
    share_price: float = 4.0
    """Per unit of divergence from the source's class shares, which the target's may differ from."""
    sinkhorn_steps: int = 20
    """The error shrinks by a fifth or more with each."""
    source_voice: float = 0.2
    """The weight of the source's own classifier beside the self-trained one. It is what doubts a drifted label."""
    mild_agreement: float = 0.85
    """Self-training that keeps more labels than this has found little, and the source's classifier weighs as much."""
    most_drift: float = 0.15
    """So it does if the class shares drift by more, since some classes are then swallowing others."""


class ShiftRecipe(Struct, frozen=True):
    gap_rows: int = 5000
    """Enough rows to compare two means."""
    noise_margin: float = 0.5
    negligible: float = 0.002
    unexplained: float = 0.2
    """Aligning like domains does harm. A gap must exceed this share of its noise, of the variance, and of the whole."""
    em_steps: int = 25
    """Later steps mostly magnify the classifier's flaws."""
    prior_weight: float = 3.0
    """Holds the estimated shares near the source's until they differ by more than sampling would."""
    few_classes: int = 32
    """With more, a change of class shares moves the mean too little to spoil the alignment."""
    intact: float = 1.0
    least_change: float = 0.25
    """A weakened signal passes for uneven shares, so they are believed only if it is intact and they differ much."""
    least_gain: float = 0.15
    gain_per_class: float = 0.04
    """Log-likelihood per row. Free shares always fit somewhat better, the more so the more there are."""


class AdaptationRecipe(Struct, frozen=True):
    source_rows: int = 50_000
    target_rows: int = 15_000
    rows_per_class: int = 20
    """The samples that the default is fitted on, which fit in one task."""
    kept_width: int = 2048
    reduced_width: int = 1024
    """Systems are columns × columns, so a view that is wider than the first is reduced to the second."""
    statistics_rows: int = 10_000
    """Enough rows for a mean and a spread."""
    fewest_rows: int = 10
    """A target with fewer has no statistics worth the name, and is scaled like the source."""
    spread_floor: float = 0.1
    """Tames columns that are nearly constant in one domain, such as rare words."""
    landmarks: int = 512
    """The kernel's features stand beside the columns, and should not outnumber them by far."""
    variance_rows: int = 5000
    """Enough rows to measure one variance."""
    penalties: tuple[float, ...] = 0.03, 0.5, 8.0
    """They span what sources need, and leave-one-out scores choose among them."""
    shrinkage: float = 0.1
    shrinkage_rows: float = 10.0
    """A scatter matrix gains this share of its mean diagonal, and all of it again at so few rows per class."""
    logistic_penalty: float = 1 / 30
    logistic_steps: int = 40
    """Weak on rows of length 1, since stopping early is a further penalty."""
    logistic_products: int = 10**9
    """Rows × columns × classes of one step, which bounds its time."""
    taught_share: float = 0.8
    fewest_withheld: int = 50
    """The other rows weigh logistic regression against the ridge, if there are enough to tell."""
    stacked_values: int = 400_000
    """Rows × classes that are enough to fit a few weights."""
    subspace: SubspaceRecipe = SubspaceRecipe()
    self_training: SelfTrainingRecipe = SelfTrainingRecipe()
    shift: ShiftRecipe = ShiftRecipe()
