"""The constants that change labels, each with its reason. A recipe is part of every fingerprint in a store."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, structs

from dist_smmcl.config.adaptation_recipe import AdaptationRecipe

ALGORITHM_VERSION = 8
"""Raise it with any change of code that can change a label, so that no store's earlier work is reused or resumed."""


class EncoderRecipe(Struct, frozen=True):
    table_rows: int = 100_000
    """Enough rows for the means and the commonest categories to settle."""
    categories: int = 100
    """A column's commonest categories get a column each. Rarer ones would seldom meet a seed."""
    cycle_radius: float = 0.5
    """Of a date's circles for the day, the week and the year. All three then weigh about as much as one z-score."""
    text_rows: int = 20_000
    terms: int = 30_000
    """A column keeps its commonest words in so many rows, and as many parts, so that the basis fits in a task."""
    word_views: int = 4
    """Up to so many columns of text each have a view of words. More share one, since every view costs a graph."""
    part_lengths: tuple[int, int] = (3, 4)
    """In characters: long enough to mean something, and short enough to be shared by a word's forms."""
    characters: int = 4000
    """Of a text, in which words are counted. Its beginning says what it is about, and this bounds a block's memory."""
    text_model: str = "Xenova/all-MiniLM-L6-v2"
    """Small enough for a laptop's processor, and trained so that cosines compare sentences."""
    tokens: int = 256
    """What that model reads of a text by its authors' settings."""
    image_model: str = "timm/vit_small_patch14_dinov2.lvd142m"
    """Trained without labels, so that its neighbours do not depend on ImageNet's classes."""
    image_side: int = 224
    """The usual size in training. Images of no more than half of it are seen at half, for a quarter of the work."""


class ScalingRecipe(Struct, frozen=True):
    square_roots: bool = True
    """Counts and histograms spread in proportion to their size, which a square root evens out."""
    sparse_share: float = 0.1
    """A view with no more non-zeros than this is scaled like text, however it is stored."""
    text_width: int = 4
    """Such a view keeps this many times `dimensions`, because its variance is spread thinly."""
    most_columns: int = 100_000
    """A sparse view keeps its commonest columns, so that its basis fits in a task."""
    mixed_units: float = 20.0
    """Columns whose ranges differ by more than this factor are taken to have different units."""
    widest_range: float = 4.0
    """Otherwise a range is cut to this many times the lower quartile, so that no one column rules."""
    spread_power: float = 0.25
    """How far spreads are evened out. At 1, the near-constant columns of images would be blown up."""
    pca_rows: int = 6000
    """Enough rows for the leading directions to settle."""
    coded_width: int = 1024
    """From so many columns, projecting rows as 8-bit codes saves more than rounding them costs."""
    coded_rows: int = 500
    coding_error: float = 0.03
    """Measured on so many rows, rounding may add this share of a direction's spread: a thousandth of its variance."""


class JoiningRecipe(Struct, frozen=True):
    rows: int = 5000
    views: int = 6
    """The sampled rows are compared pair by pair in every view, so more views than these get fewer rows."""
    whiten: bool = True
    """Differences between neighbours stand in for the scatter within classes, which whitening damps."""
    pairs: int = 2
    """Neighbours per row. Further ones are more often of another class."""
    shrinkage: float = 0.05
    """Keeps a direction without scatter from being blown up."""
    least_gain: float = 0.2
    """What is left of a direction that neighbours do not share, since it may still tell classes apart."""
    copy_correlation: float = 0.995
    """Views that correlate more are one view given twice, and must not count double."""
    dependence: float = 8.0
    """Standard deviations from which two views agree. It is high because the statistic has heavy tails."""
    seeds: int = 2000
    shuffles: int = 100
    """A view that agrees with no other is tested on so many seeds against so many shuffles, in under a second."""
    informative: float = 2.5
    """Standard deviations above chance that keep such a view: noise passes about once in a hundred."""
    convincing: float = 4.0
    """Muting other views for its sake does more harm if it is wrong, and so takes more."""


class ChoiceRecipe(Struct, frozen=True):
    rows: int = 2500
    """The sample on which the views' scalings and weights are chosen, whatever the rows. Zero chooses nothing."""
    seeds: int = 600
    classes: int = 48
    """Its seeds, and their classes. More would cost time, and only tell apart choices that differ little."""
    walk_steps: float = 30.0
    """Of the walk on the sample's graph: about what the default takes with a few seeds per class."""
    least_probability: float = 0.02
    """Added to a seed's before the logarithm, so that one wrong or odd seed cannot decide."""
    deviations: float = 1.5
    least_gain: float = 1.0
    least_gain_per_seed: float = 0.02
    """What another choice must gain, in standard errors and in log-likelihood: it costs a search and moves labels."""
    seeds_for_views: int = 60
    """With fewer, a choice for each view would follow chance."""
    factors: tuple[float, ...] = 1 / 16, 1 / 4, 4.0, 16.0
    """On a view's weight. They are far apart, so that a few more seeds seldom change the choice, or the graphs."""
    view_deviations: float = 2.0
    view_gain: float = 2.0
    """What a change to one view must gain, in standard errors and in log-likelihood, as many are tried."""


class CandidateRecipe(Struct, frozen=True):
    """Learners that run only if withheld seeds show that they help."""

    least_gain: float = 2.0
    """The log-likelihood that a candidate must add, since it is then paid for on every row."""
    seeds_per_class: float = 8.0
    """With fewer, these models are poor, and the seeds could not tell."""
    most_classes: int = 40
    """With more, they cost more than the rest of the job."""
    most_seeds: int = 10_000
    """Bounds the time of their fits."""
    narrow_gamma: float = 2.5
    narrow_penalty: float = 0.1
    """A second kernel ridge, for classes that are made of many small clusters."""
    linear_penalty: float = 0.01
    linear_steps: int = 60
    """Weak, because the wide kernel ridge already is a strongly penalised linear model."""
    trees: int = 60
    """Further trees hardly change a vote that is only one voice in the fusion."""
    harmonic_tolerance: float = 1e-4
    """Harmonic potentials are flat far from the seeds, where a looser solve would decide the labels."""
    harmonic_rows: int = 30_000
    most_crossing: float = 0.02
    """On more rows it is tried only if so few edges join rows whose nearest seeds differ in class, as gaps imply."""
    sureness: float = 0.85
    least_share: float = 0.2
    """Harmonic propagation stands alone if it is this sure of each class, and none is below this part of the mean."""
    few_withheld: int = 20
    """With fewer withheld seeds, a fold can lack a whole part of a manifold, so some errors are forgiven."""


class AppendRecipe(Struct, frozen=True):
    most_outliers: float = 0.02
    """Beyond this share of rows that are unlike the first ones, the reductions no longer describe the collection."""
    sample: int = 2000
    """Enough rows to place the tail below."""
    tail: float = 0.01
    """An outlier is beyond this tail of the first rows."""
    by_chance: float = 0.04
    """The share of any batch that is forgiven, since rows that were fitted on look more usual than new ones."""
    rows_per_column: int = 12
    """A PCA that was fitted on fewer rows than this per column knows only those rows."""
    most_mended: float = 1 / 3
    """A mended list may miss a new row that did not list it in turn. Beyond this share of rows, that adds up."""
    most_lost: float = 0.25
    """A row is searched for again once this share of its neighbours is gone. Until then the rest stand in for them."""
    least_kept: float = 0.5
    """Whole files that share fewer rows than this with the store are built anew: the fit was to other rows."""
    fair_audit: float = 1 / 3
    """An audit speaks for a batch that has this much of its share of audit rows. A second audit gives it about half."""
    telling_audit: int = 5
    """Rows that should hold fewer audit rows than this can hold none by chance."""


class GraphRecipe(Struct, frozen=True):
    sample_per_cell: int = 32
    """K-means needs this many rows per cell to give cells of like size."""
    cell_rows: int = 1000
    most_cells: int = 3
    """Where √n cells would be larger, there are up to so many times more. Those find as much in fewer comparisons."""
    candidates: int = 5000
    """Rows that each row can be compared with cheaply. A space with no more rows is searched exactly."""
    fewest_probes: int = 4
    """A row near a corner of its cell has neighbours in several others."""
    descent_pays: int = 10
    """pynndescent is faster where cells would take this many times `candidates`."""
    descent_widths: tuple[int, ...] = 2, 4
    """It keeps so many times the neighbours that are wanted, since it finds a row's neighbours through theirs."""
    recall_rows: int = 400
    recall_margin: float = 0.02
    """Recall is measured on so many rows, and this margin covers its error."""
    candidates_per_neighbour: int = 3
    """The default searches for this many times `n_neighbors`, so that other metrics have a choice to re-rank."""
    decay: float = 4.0
    """The furthest neighbour weighs e⁻⁴ of a twin, so that the number of neighbours matters little."""
    most_terms: int = 10_000_000
    """Views that are all like text are also searched unreduced, up to so many non-zeros: a task holds them whole."""
    term_products: int = 5000
    """Per row, in that search. The commonest terms cost most and say least, so they are left out until this is met."""
    widest_range: float = 1e6
    """Given weights that span more drown in the solver's tolerance, so only their ranks within each row count."""
    heaviest: int = 10
    """Each row then keeps as many edges as a search would give it."""
    adaptive_floor: float = 1e-3
    """The least adaptive weight. Without it a degree can underflow, and that row's commute times swamp all others."""
    adaptive_rows: int = 5000
    adaptive_iterations: int = 20
    """Adaptive weights have one parameter per column, for which so many rows and steps are enough."""


class PropagationRecipe(Struct, frozen=True):
    steps_per_squared_hop: float = 5.0
    """A random walk needs about h² steps to get h hops away, and some rows are further than the mean."""
    fewest_steps: float = 10.0
    """A shorter walk would hear little but a row's own neighbours."""
    near_steps: float = 80.0
    """Where walks are longer, rows are so far from the seeds that a model of the features only extrapolates."""
    most_steps: float = 1000.0
    """Bounds the iterations of CG."""
    doubt: float = 0.003
    """The probability, spread over all classes, that is added before a logarithm, so that no learner has a veto."""
    lgc_damping: float = 0.95
    """Of `method="lgc"`: GraphLearning's default, so that the two compare."""


class RidgeRecipe(Struct, frozen=True):
    gamma: float = 0.15
    """Features have a total variance of 1, so this Gaussian is nearly linear, which suits few seeds."""
    detail_seeds: float = 20.0
    """With this many seeds per class there is enough to fit detail, and a narrow Gaussian weighs as much."""
    penalty: float = 0.03
    """Small, because the wide kernel's spectrum falls fast, and a larger one would leave only class means."""
    landmarks: int = 1024
    """Scoring a row costs a product with each of them."""
    background_share: float = 0.95
    background_weight: float = 0.2
    """A few seeds cannot span a class that has nearly all rows, but random rows are then weak examples of it."""
    most_seeds: int = 40_000
    """Further seeds hardly change a model with that many landmarks."""


class ProjectionRecipe(Struct, frozen=True):
    share: float = 0.5
    """The LDA projection's part of a squared distance. The rest keeps what the learned labels do not show."""
    width: int = 64
    """Further directions separate little, and re-ranking pays for each."""
    shrinkage: float = 0.7
    """Strong, because the scatter within classes is that of learned labels, some of which are wrong."""
    rows: int = 20_000
    rows_per_class: int = 100
    """The sample that it is fitted on: enough for the scatter, and for each class's mean."""
    largest_class: float = 0.75
    """A class with more of the rows is usually "all the rest". It has no one mean, and LDA would spread its errors."""
    scale_rows: int = 1000
    """Enough to measure one variance."""


class FusionRecipe(Struct, frozen=True):
    weights: dict[str, float] = {}
    """Each learner's usual weight, where it is not that of USUAL_WEIGHTS. A learner with zero is not run."""
    fitted: bool = True
    """The best weights differ between collections, so they are fitted on withheld seeds."""
    folds: int = 3
    """Three seeds per class is the common case, and each fold then keeps two."""
    enough_withheld: int = 1000
    most_withheld: int = 2000
    """A few weights need no more withheld seeds than this, so with many seeds one small fold is enough."""
    suspicion: float = 0.5
    """A seed's weight is halved where the others give its label this share of an even guess."""
    least_trust: float = 0.02
    """No seed is ignored, since it may be the only one in its part of a class."""
    balance: float = 0.9
    """How firmly predictions are pulled to the seeds' class shares. At 1 they would be forced."""
    trusted_divergence: float = 0.1
    """Beyond this divergence from the predicted shares, the seeds are no fair sample, and the pull fades."""
    balance_rows: int = 10_000
    """Enough rows to measure class shares."""
    near_copy: float = 0.05
    """Seeds are near copies within this share of the usual squared distance to a row's furthest neighbour."""
    share_rows: int = 5000
    """Enough rows to test class shares on."""
    seed_shares_gain: float = 2.0
    """The log-likelihood by which the seeds' own shares must win before they are enforced."""
    fitted_shares_gain: float = 1.5
    gain_per_class: float = 0.3
    """And by which fitted shares must, since a term per class always gains something."""
    gain_per_seed: float = 0.025
    few_seeds: int = 100
    """Beyond so few withheld seeds, the learners' own bias outweighs chance. It gains that much on each of the rest."""
    share_spread: float = 0.7
    """The usual size of such a term."""

    def usual_weights(self) -> dict[str, float]:
        return USUAL_WEIGHTS | self.weights


USUAL_WEIGHTS = {
    "ridge": 8.0,
    "graph": 1.3,
    "given": 0.5,
    "priors": 1.0,
    "narrow ridge": 2.0,
    "linear": 0.25,
    "forest": 0.4,
    "harmonic": 0.3,
}
"""The ridge's scores span 1 where log-probabilities span about 8. Given edges also count in the joint graph."""


class CurriculumRecipe(Struct, frozen=True):
    shares: tuple[float, ...] = (0.3, 0.6, 0.9)
    """Of its rows that each class admits, round by round. The hardest tenth would teach more errors than it mends."""
    ranked_per_class: int = 2000
    """A larger class finds the ease from which it admits rows in a sample of so many, which errs by 1% of its rows."""
    many_seeds: int = 20
    short_shares: tuple[float, ...] = (0.7,)
    """With so many seeds in nine classes out of ten, learned rows weigh so little that one admission gains as much."""
    stand_in_rows: int = 20_000
    stand_in_accuracy: float = 0.85
    """Early rounds only feed the teachers. On so many rows, a linear map this nearly as accurate replaces a model."""
    stand_in_seeds: int = 512
    """A model of fewer seeds is cheap."""
    imitated_rows: int = 4096
    """That map is fitted to the model's scores of so many rows: enough for some hundred columns."""
    learned_mass: float = 5.0
    """All the learned rows of a class weigh as much as this many seeds, so that their errors cannot take over."""
    reliability_weight: float = 0.1
    """The margin predicts errors far better than the reliability, which mostly breaks its ties."""
    least_difficulty: float = 0.2
    """ADMM weighs a teacher by 1/R, so this keeps one sure teacher from deciding alone."""
    rank_rows: int = 4000
    """Enough rows to place the quantiles that ranks are read from."""
    prior_precision: float = 0.01
    """The paper's 1/100 in Eq. 1."""
    least_margin: float = 1e-6
    """Keeps the paper's 1/M finite."""
    easiest_share: float = 0.3
    least_share_of_rows: float = 0.02
    """What the paper's method admits where Eq. 8 selects nothing. The second bounds the number of rounds."""


class SpectrumRecipe(Struct, frozen=True):
    shift: float = 1e-5
    """Lanczos inverts the normalised Laplacian plus this, which float32 can tell from a singular matrix."""
    null_vectors: int = 32
    """So many of the largest components keep theirs among the Ritz vectors. The others' are left to the probes."""
    probe_noise: float = 0.015
    """The relative error at which the paper's H has probes enough: three times as much is still under 5%."""
    most_missed: float = 0.05
    """Ritz pairs that leave more of diag L⁺ out begin to misorder the margins, so CG gives the commute times."""


class PriorRecipe(Struct, frozen=True):
    similarity_spread: float = 1.5
    """Similarities are scaled to this standard deviation within a row: soft, since neighbours share their errors."""
    centring: float = 0.5
    """Of a class's mean similarity, this share is put down to its name. The rest may be due to its size."""
    evenness: tuple[float, ...] = 0.0, 0.5, 0.8, 0.9
    lost_agreement: float = 0.02
    """The pulls towards classes of one size that are tried, and what one may cost of the neighbours' agreement."""
    similarity_rows: int = 8000
    neighbours: int = 5
    """The sample that this is measured on, whose rows are compared pair by pair."""
    unstated_confidence: float = 0.9
    """Of a guessed label that comes without one. With less, labels that are mostly right come out worse."""
    doubt: float = 0.02
    """The probability that is spread over all classes, so that no source has a veto."""
    refuting_evidence: float = 1.0
    """The log-likelihood by which seeds must favour chance over a source before it is ignored."""
    seeded_share: float = 0.9
    """This share of its guesses must also be of seeded classes, since the other classes are lost with it."""
    judging_seeds: int = 40
    lent_share: float = 1 / 3
    """So many seeds tell a good source from a bad one. An audit gives up to this share of its rows to make them up."""
    error_ratio: float = 0.5
    """Beside seeds, guesses are not shielded if they clearly make over this share of the views' mistakes on those."""
    fewest_untaught: int = 30
    """The guesses that teach nothing measure the noise. Fewer of those would show only chance."""
    stated_rows: float = 20.0
    """A source's own confidence counts as so many rows there: enough to decide where weak views show nothing."""
    strength_power: float = 3.0
    """Views find this power of their accuracy of the wrong guesses. At 2, weak ones break more than they mend."""
    share: float = 0.5
    """Each class takes this share of its guesses as weak seeds. The least sure are too often wrong."""
    most_per_class: int = 60
    """More would cost time, and share the same mass."""
    most_mass: float = 10.0
    least_mass: float = 0.3
    """Together they weigh as much as so many seeds: the most without real ones, and the least from three up."""
    unadmitted_weight: float = 1e-3
    """What is left of a weak seed that a round does not admit. Otherwise the learners would repeat its mistake."""


class SupportRecipe(Struct, frozen=True):
    damping: float = 0.95
    """A walk of 20 steps fills a class, but seldom leaves it."""
    rows: int = 50_000
    """Enough rows to tell what is usual, and how far the furthest hundredth is from its neighbours."""
    low: float = 0.25
    """Rows of a class without seeds mostly have less support than this."""
    mass_power: float = 0.5
    likeness_power: float = 0.7
    """The weights of support's two parts. Likeness, in standard deviations, is the better where classes overlap."""
    deviations: tuple[float, float] = -3.0, 1.5
    least_spread: float = 0.03
    """Bounds on those deviations, and on their unit. In few columns a cosine says little, and must not rule."""
    smoothing: float = 0.75
    """The damping of the walk that averages likeness. One odd row is common, but a whole odd region is not."""
    compared_seeds: int = 8192
    compared_per_class: int = 16
    """The seeds that rows are compared with, which bounds the cost."""
    far: float = 4.0
    """A row is far if its neighbours are twice as far as those of 99% of the rows."""
    least_chance: float = 0.01
    """That a row without support is of a seeded class. A stray seed then does not refute a whole curve."""
    acceptable: float = 0.9
    """A row is accepted only if it is at least this likely to be of a seeded class."""
    seed_discount: float = 0.8
    """Withheld seeds are not quite like other rows. A difference in support below this factor proves nothing."""
    certain: float = 0.95
    """A chance above this counts as 1, since the fit cannot tell it from that."""
    prior_seeds: float = 10.0
    """Classes without seeds are taken to be rare, as firmly as so many seeds would say."""


class ConfidenceRecipe(Struct, frozen=True):
    rows: int = 4000
    """Enough rows to measure a mean confidence."""
    confidence_rows: float = 0.5
    """The scores' own confidence counts as so many withheld rows: next to nothing, as the curriculum inflates it."""
    earned_share: float = 0.5
    """The run is surer than its folds were, and this share of the difference proves to be real."""
    gain_of_all_seeds: float = 0.3
    """The run also has more seeds than its folds. That mends this share of the errors, over the seeds per class."""
    enough_withheld: int = 150
    """With fewer withheld rows, the rows are also labelled again from other seeds."""
    relabellings: int = 2
    agreement_rows: float = 20.0
    """How often. Their agreement with the run is as telling as so many withheld rows."""
    power_per_hop: float = 0.75
    most_power: float = 2.6
    """Accuracy is about a power of the agreement. Rows far from any seed can agree on clusters that are no classes."""


class Recipe(Struct, frozen=True):
    """The constants of the method, by stage. Pass another to an estimator to measure what one of them is worth.

    Each field is a frozen record, whose own fields state their reasons.

    Examples
    --------
    >>> from dist_smmcl import SMMCL, Recipe
    >>> recipe = Recipe().with_values({"ridge.gamma": 0.5, "scaling.square_roots": False})
    >>> SMMCL(recipe=recipe).recipe.ridge.gamma
    0.5
    """

    encoders: EncoderRecipe = EncoderRecipe()
    scaling: ScalingRecipe = ScalingRecipe()
    joining: JoiningRecipe = JoiningRecipe()
    choice: ChoiceRecipe = ChoiceRecipe()
    append: AppendRecipe = AppendRecipe()
    graph: GraphRecipe = GraphRecipe()
    propagation: PropagationRecipe = PropagationRecipe()
    ridge: RidgeRecipe = RidgeRecipe()
    projection: ProjectionRecipe = ProjectionRecipe()
    candidates: CandidateRecipe = CandidateRecipe()
    fusion: FusionRecipe = FusionRecipe()
    curriculum: CurriculumRecipe = CurriculumRecipe()
    spectrum: SpectrumRecipe = SpectrumRecipe()
    priors: PriorRecipe = PriorRecipe()
    support: SupportRecipe = SupportRecipe()
    confidence: ConfidenceRecipe = ConfidenceRecipe()
    adaptation: AdaptationRecipe = AdaptationRecipe()

    def with_values(self, values: Mapping[str, Any]) -> Recipe:
        """Return a copy with other constants.

        Parameters
        ----------
        values : dict
            New values by their dotted names, such as "ridge.gamma".

        Returns
        -------
        recipe : Recipe
        """
        recipe = self
        for name, value in values.items():
            recipe = _replaced(recipe, name, value)
        return recipe


def _replaced[T: Struct](record: T, name: str, value: Any) -> T:
    field, _, rest = name.partition(".")
    return structs.replace(record, **{field: _replaced(getattr(record, field), rest, value) if rest else value})
