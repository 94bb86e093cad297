"""Checks for covariates that encode the treatment or the outcome, or that follow the treatment."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.core.data import Data
from tehbench.core.errors import InputError
from tehbench.io.notes import PostTreatmentCovariates
from tehbench.io.spec import format_names
from tehbench.methods.numerics.clusters import select_independent_rows
from tehbench.methods.numerics.scaling import standardize_columns

_MAX_SAMPLE_SIZE = 20_000
_MAX_ERROR_RATE = 0.02
_MIN_MINORITY_COUNT = 5
_MIN_R_SQUARED = 0.999
_MAX_TERM_COUNT = 4
_IMBALANCE_LEVEL = 0.001
_ALLOCATION_LEVEL = 1e-5


def check_leakage(data: Data, treatment_name: str, outcome_name: str) -> None:
    """Raise `InputError` if covariates determine the treatment or reproduce the outcome."""
    if names := _find_predictors(data, data.treatment):
        raise InputError(
            f"The treatment '{treatment_name}' is determined by {format_names(names)}, which "
            "violates positivity. Use `exclude` for a column that only encodes the treatment. "
            "If it decided the treatment, these data cannot separate the two effects."
        )
    if data.binary_outcome:
        # Many strong predictors can separate the outcomes of a small table, so few may be used.
        names = _find_predictors(data, data.outcome, _MAX_TERM_COUNT)
    else:
        sample = data.take(_thin_rows(np.arange(data.n)))
        names = _find_outcome_transforms(sample) or _find_outcome_terms(sample)
    if data.status is not None:
        names = names or _find_predictors(data, data.status, _MAX_TERM_COUNT)
    if names:
        raise InputError(
            f"The outcome '{outcome_name}' can be computed from {format_names(names)}, and "
            "adjusting for that would erase any effect. Use `exclude` for the columns that were "
            "measured after treatment."
        )


def _is_determined(indicator: Labels | Vector, values: Vector) -> bool:
    """Return whether a threshold on `values`, or its few levels, predict 98% of `indicator`."""
    _, levels = np.unique(values, return_inverse=True)
    ones, zeros = np.bincount(levels, indicator), np.bincount(levels, 1 - indicator)
    errors_by_threshold = np.cumsum(ones) + zeros.sum() - np.cumsum(zeros)
    error_count = min(errors_by_threshold.min(), len(indicator) - errors_by_threshold.max())
    if len(ones) <= len(indicator) / 5:
        error_count = min(error_count, np.minimum(ones, zeros).sum())
    minority_count = min(ones.sum(), zeros.sum())
    return bool(
        minority_count >= _MIN_MINORITY_COUNT and error_count <= _MAX_ERROR_RATE * minority_count
    )


def _find_predictors(
    data: Data, indicator: Labels | Vector, max_term_count: int | None = None
) -> list[str]:
    """Return the variables that determine `indicator`, singly or else jointly."""
    rows = select_independent_rows(data, indicator)
    names = [
        variable.name
        for variable in data.variables
        if _is_determined(indicator[rows], variable.decode(data.covariates)[rows])
    ]
    rows = _thin_rows(rows)
    return names or _find_separating_variables(data.take(rows), indicator[rows], max_term_count)


def _find_separating_variables(
    data: Data, indicator: Labels | Vector, max_term_count: int | None = None
) -> list[str]:
    """Return the variables of a short rule or a linear score that determines `indicator`."""
    features = standardize_columns(data.covariates)
    # With fewer units, a model can separate the two classes by chance.
    minority_count = min(indicator.sum(), data.n - indicator.sum())
    if minority_count >= 30:
        tree = DecisionTreeClassifier(max_leaf_nodes=5, random_state=0).fit(features, indicator)
        if _is_determined(indicator, tree.apply(features)):
            return _get_variable_names(data, np.flatnonzero(tree.feature_importances_ > 0.05))
    if minority_count < 2 * (max_term_count or features.shape[1]) + 20:
        return []
    columns = np.arange(features.shape[1])
    coefficients = _fit_logistic_score(features, indicator)
    if max_term_count is not None:
        columns = np.argsort(-np.abs(coefficients))[:max_term_count]
        coefficients = _fit_logistic_score(features[:, columns], indicator)
    if not _is_determined(indicator, features[:, columns] @ coefficients):
        return []
    return _get_variable_names(data, columns[abs(coefficients) > 0.1 * abs(coefficients).max()])


def _fit_logistic_score(features: Matrix, indicator: Labels | Vector) -> Vector:
    """Return nearly unpenalised coefficients. Whitening exposes a difference of similar columns."""
    variances, axes = np.linalg.eigh(features.T @ features / len(features))
    is_kept = variances > 1e-10
    if not is_kept.any():
        return np.zeros(features.shape[1])
    whitening = axes[:, is_kept] / np.sqrt(variances[is_kept])
    # Weights weaken the penalty, whose own argument differs between scikit-learn versions.
    weights = np.full(len(features), 100.0)
    model = LogisticRegression(max_iter=1000).fit(features @ whitening, indicator, weights)
    return whitening @ model.coef_[0]


def _compute_monotone_r_squared(outcome: Vector, score: Vector) -> float:
    """Return the R² of the best monotone function of `score` for the ranks of `outcome`.

    Ranks keep one extreme row from passing for a perfect fit.
    """
    is_valid = np.isfinite(score)
    ranks = rankdata(outcome[is_valid])
    _, tie_counts = np.unique(ranks, return_counts=True)
    if len(ranks) < 20 or len(ranks) - tie_counts.max() < _MIN_MINORITY_COUNT:
        return 0.0
    _, levels, counts = np.unique(score[is_valid], return_inverse=True, return_counts=True)
    means = np.bincount(levels, ranks) / counts
    fits = (isotonic_regression(means, weights=counts, increasing=up).x for up in (True, False))
    return 1 - min(np.var(ranks - fit[levels]) for fit in fits) / np.var(ranks)


def _find_outcome_transforms(data: Data) -> list[str]:
    """Return the variables that are the outcome on another scale, such as its logarithm."""
    return [
        variable.name
        for variable in data.variables
        if _compute_monotone_r_squared(data.outcome, variable.decode(data.covariates))
        > _MIN_R_SQUARED
    ]


def _find_outcome_terms(data: Data) -> list[str]:
    """Return the variables of which the outcome is a sum, a product or a function of a pair."""
    min_row_count = 2 * len(data.names) + 10
    indicators = [v.missing_column for v in data.variables if v.missing_column is not None]
    is_complete = ~data.covariates[:, indicators].any(axis=1)
    if is_complete.sum() >= min_row_count:
        data = data.take(is_complete)
    if data.n < min_row_count or not np.ptp(data.outcome):
        return []

    covariates, outcome = data.covariates, data.outcome
    logs = np.log(np.where((covariates > 0).all(axis=0), covariates, 1))
    log_outcome = np.log(outcome) if (outcome > 0).all() else outcome
    for features, target in ((covariates, outcome), (logs, log_outcome)):
        features, target = standardize_columns(features), standardize_columns(target)
        slopes = np.linalg.lstsq(features, target, rcond=1e-10)[0]
        fitted = features @ slopes
        is_linear = np.var(target - fitted) < 1 - _MIN_R_SQUARED
        if is_linear and _compute_monotone_r_squared(outcome, fitted) > 0.99:
            return _get_variable_names(data, np.flatnonzero(np.abs(slopes) > 0.02))
        for pair in itertools.combinations(np.argsort(-np.abs(slopes))[:_MAX_TERM_COUNT], 2):
            scores = _combine_columns(*covariates[:, pair].T)
            if any(_compute_monotone_r_squared(outcome, x) > _MIN_R_SQUARED for x in scores):
                return _get_variable_names(data, pair)
    return []


def _combine_columns(first: Vector, second: Vector) -> list[Vector]:
    with np.errstate(all="ignore"):
        return [first + second, first - second, first * second, first / second]


def find_post_treatment_covariates(data: Data) -> Iterator[PostTreatmentCovariates]:
    """Yield the signs that covariates follow the treatment, which only the user can rule out."""
    if not data.binary_outcome:
        decoded = ((item.name, item.decode(data.covariates)) for item in data.variables)
        names = [
            name
            for name, values in decoded
            if np.isin(values, (0, 1)).all() and _is_determined(values, data.outcome)
        ]
        if names:
            yield PostTreatmentCovariates(tuple(names), "threshold")
    if data.propensity is not None and (names := find_imbalanced_covariates(data)):
        yield PostTreatmentCovariates(tuple(names), "imbalance")


def find_imbalanced_covariates(data: Data) -> list[str]:
    """Return the variables related to the treatment, by score tests at a joint level of 0.001."""
    known = data.propensity
    propensity = np.full(data.n, data.treatment.mean()) if known is None else known
    residuals, weights = data.treatment - propensity, propensity * (1 - propensity)
    cluster_index = data.cluster_index

    def compute_z_score(column: Vector) -> float:
        feature = standardize_columns(np.ascontiguousarray(column))
        scores = np.bincount(cluster_index, residuals * feature)
        # The larger of two estimates, since each is too small for some rare covariates.
        variance = max(weights @ feature**2, scores @ scores)
        return float(abs(scores.sum()) / np.sqrt(variance)) if variance else 0.0

    z_scores = np.array([*map(compute_z_score, data.covariates.T)])
    threshold = -ndtri(_IMBALANCE_LEVEL / 2 / len(z_scores))
    return _get_variable_names(data, np.flatnonzero(z_scores > threshold))


def check_allocation(data: Data) -> None:
    """Raise `InputError` for a known propensity that the sizes of the arms contradict."""
    propensity = data.propensity
    if propensity is None:
        return
    if (is_invalid := (propensity <= 0) | (propensity >= 1)).any():
        raise InputError(
            f"`propensity` must be strictly between 0 and 1; got {propensity[is_invalid][0]:g}."
        )
    # The bound for a treatment that is constant within clusters.
    std = np.linalg.norm(np.bincount(data.cluster_index, np.sqrt(propensity * (1 - propensity))))
    if ndtr(-abs(np.sum(data.treatment - propensity)) / std) < _ALLOCATION_LEVEL:
        raise InputError(
            f"`propensity` implies that {propensity.mean():.1%} are treated, but "
            f"{data.treatment.mean():.1%} are. It is the probability of the treated arm, "
            "among the two arms that are compared."
        )


def _get_variable_names(data: Data, columns: Iterable[int]) -> list[str]:
    selected = set(columns)
    return [item.name for item in data.variables if selected.intersection(item.all_columns)]


def _thin_rows(rows: Labels) -> Labels:
    return rows[:: len(rows) // _MAX_SAMPLE_SIZE + 1]
