"""The sizes past which input is refused, and the thresholds behind each status."""

MAX_NUMERIC_TERMS = 1_000
MAX_LEVELS = 5_000  # over all categorical covariates
MAX_INTERACTED_LEVELS = 100
MAX_SPLINE_TERMS = 20
MAX_GROUPS = 20_000
MAX_STORED_CELLS = 50_000_000  # groups x coefficients squared: the inverse Hessians
MAX_ARMS = 20
MAX_PERIODS = 400
MAX_COMPARED_ROWS = 300_000_000  # in a roll-out: the units of all cells together
MAX_HORIZON = 60  # periods in a history of treatments, which is the bits of one number
MAX_SEQUENCE_TERMS = 300  # each is a column of sums for every unit
MAX_REGIMES = 100  # in one call
MAX_LISTED_HORIZON = 4  # up to here, ipw_regimes lists every history unasked
MAX_ADVISED_HORIZON = 8
MIN_EFFECTIVE_FOLLOWERS = 40  # of a regime, as sql/sequence/parts.sql counts them; below it, coverage falls under 93%
MAX_DEGREE = 5  # of a polynomial in a dose, and of the moments that its weights keep
MAX_DOSE_PARAMETERS = 1_000
MAX_SEGMENTS = 1_000
MAX_OUTCOMES = 500
MAX_REPLICATES = 100_000
MAX_BINS = 10_000
MAX_RULES = 100  # or bins of a gain curve, in one call: each is a pass over the rows
MAX_POINTS = 1_000  # times or quantiles in one call
MAX_REPEATED_ROWS = 200_000_000  # that a frequency stands for, in a call that takes them one by one
MAX_REFITTED_ROWS = 100_000  # in refit_bootstrap
MAX_RESAMPLED_ROWS = 100_000_000  # and there, rows x replicates

MIN_VALUES = 3  # behind a figure in a report or a publication: of two, whoever knows one can work out the other

MIN_ARM_ROWS = 3
MIN_ROWS_PER_COEFFICIENT = 3
MIN_CLUSTERS = 30
MIN_EFFECTIVE_ROWS = 10
MAX_WEIGHT_SHARE = 0.2

# A row has no counterpart if a whole table of rows like it would be expected to put fewer than
# this many in the other arm. A fixed cut on the score would condemn every rare treatment.
MIN_EXPECTED_COUNTERPARTS = 0.01
MAX_SHARE_WITHOUT_COUNTERPART = 0.02
MIN_ONE_ARMED_ROWS = 20  # in a segment, a smaller level often lacks an arm by chance

# A gap is an imbalance past SMD_BAR, unless noise explains it; past SMD_CEILING it always is.
SMD_BAR = 0.1
SMD_CEILING = 0.25
SQUARE_SMD_BAR = 0.2  # a variance ratio of about 0.75 or 1.33 for a normal covariate
SQUARE_SMD_CEILING = 0.35
SMALL_ARM_ROWS = 2_500  # below it, chance alone often passes that ceiling, so it is multiplied by the allowance
SMALL_ARM_ALLOWANCE = 1.7
NOISE_MULTIPLE = 3.0
FLAW_NOISE_MULTIPLE = 2.0  # the same, once a placeholder or a code is known to be there
# A covariate is blank among the controls if this many of them would differ, at the treated rows' rate, and none does.
MIN_EXPECTED_DIFFERING = 10

# The bias check objects when the interval's chance of holding the truth is under 70%, or under 85% where the
# propensity model fails its score test and so probably leaves more bias than is found. These are normal quantiles.
COVERING_QUANTILE = 0.524
COVERING_QUANTILE_IF_MISFIT = 1.036
MISFIT_P_VALUE = 0.01
MAX_IMPLIED_VARIANCE_RATIO = 2
MIN_MATCHED_SHARE = 0.005  # a rule's share of an arm's weight, over its share of the population

PRETREND_P_VALUE = 0.02
JOINT_DRAWS = 2_000  # behind a roll-out's band and its test of earlier periods
DRAWN_STRATA = 256
# Cells that fail a check decide a row's status once they are this share of it, or one has this many treated units.
MIN_DECIDING_SHARE = 0.25
MIN_DECIDING_UNITS = 200
MIN_MISFIT_SHARE = 0.25

BOOTSTRAP_BUCKETS = 4_096
MAX_FAILED_REPLICATE_SHARE = 0.01

# A result is carried by (sum of squared influences)^2 / (sum of their fourth powers) units.
MIN_CARRYING_UNITS = 5
# Of an arm's rows. Below it, the weights and not the outcome are why few units carry a result.
MIN_EFFECTIVE_SHARE = 0.25
# An outcome has a long tail if its standard deviation is this many times its mean, and is sparse if also mostly 0.
SPARSE_VARIATION = 3
MIN_CARRYING_UNITS_SPARSE = 10
WIDEN_BELOW_CARRYING_UNITS = 25
MIN_EXPECTED_EVENTS = 10  # in an arm that has none, at the other arm's rate

WIDE_JUMP = 1.0  # in standard errors of a distribution function: past it, the values near a quantile count as tied

MIN_DOSE_ROWS = 20
ZERO_DOSE_SHARE = 0.05  # from here, the doses of 0 have a mean of their own
NEAR_DOSE = 0.25  # of half the distance between a dose's outer knots
MIN_EFFECTIVE_NEAR = 20
MIN_CARRYING_UNITS_AT_DOSE = 8
CORRELATION_BAR = 0.1
MISSHAPEN_QUANTILE = 2.576  # the test of a curve's shape is at 0.5%

EXACT_AUC_ROWS = 200_000
