"""The models M1 to M9 of Shahn and Madigan's Figure 5, the null model M0, and their tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import kurtosis

from tehbench.core.arrays import Matrix
from tehbench.core.data import Data
from tehbench.core.fit import Fit
from tehbench.core.options import get_analysis_defaults
from tehbench.inference.model_comparison import compare_models
from tehbench.methods.latent import LatentClass, Posterior

NULL_MODEL = "M0"

_CHECK_STATISTICS: dict[str, Callable[..., Any]] = {
    "Median": np.median,
    "Standard deviation": np.std,
    "Excess kurtosis": kurtosis,
    "Maximum": np.max,
}
_CONTRAST_QUANTILES = {"minimum": 0, "median": 0.5, "maximum": 1}
_CONTRAST_DRAW_COUNT = 2000
_REPLICATE_COUNT = 1000
_BATCH_SIZE = 50


def build_ladder(small_covariates: Sequence[str]) -> dict[str, LatentClass]:
    """Return the models by name.

    The paper's only constant model, M2, has no covariates and always loses. M0 has them all.
    """
    small = tuple(small_covariates)
    settings = {
        NULL_MODEL: (1, False, None),
        "M1": (2, False, small),
        "M2": (1, False, ()),
        "M3": (2, False, small),
        "M4": (2, False, None),
        "M5": (1, True, small),
        "M6": (1, True, None),
        "M7": (2, True, small),
        "M8": (2, True, None),
        "M9": (3, True, None),
    }
    return {
        name: LatentClass(
            classes=classes,
            modification=modification,
            covariates=covariates,
            errors="normal" if name == "M1" else "mixture",
            **get_analysis_defaults(LatentClass),
        )
        for name, (classes, modification, covariates) in settings.items()
    }


def get_variable_names(data: Data, column_names: Sequence[str]) -> list[str]:
    """Return the variables that have a column among `column_names`."""
    return [x.name for x in data.variables if not set(x.column_names).isdisjoint(column_names)]


def tabulate_ladder(
    models: Mapping[str, LatentClass], fits: Mapping[str, Fit], data: Data
) -> pd.DataFrame:
    """Return the models' options, LOO densities, tests and diagnostics, best first."""
    densities = {name: np.asarray(fit.loo_log_density) for name, fit in fits.items()}
    scores = compare_models(densities)
    options, diagnostics = [], []
    for name in scores["model"]:
        model, fit = models[name], fits[name]
        columns = data.names if model.covariates is None else model.covariates
        covariate_count = len(get_variable_names(data, columns))
        options.append(
            (model.classes, model.errors == "mixture", model.modification, covariate_count)
        )
        is_converged = fit.convergence is None or fit.convergence.converged
        diagnostics.append((is_converged, " ".join(fit.warnings)))
    parts = [
        scores[["model"]],
        pd.DataFrame(options, columns=["classes", "flexible_errors", "continuous", "covariates"]),
        scores.drop(columns="model"),
        pd.DataFrame(diagnostics, columns=["converged", "warnings"]),
    ]
    return pd.concat(parts, axis=1)


def make_reference_units(data: Data, column: int, quantiles: Sequence[float]) -> Matrix:
    """Return units at `quantiles` of one column, with typical values of the other variables.

    Those are the median of a numeric variable, and the most frequent level of a category.
    """
    medians = np.quantile(data.covariates, 0.5, axis=0, method="lower")
    units = np.tile(medians, (len(quantiles), 1))
    values = np.quantile(data.covariates[:, column], quantiles, method="lower")
    for variable in data.variables:
        if variable.kind == "categorical":
            others = [index for index in variable.all_columns if index != column]
            mode = others[data.covariates[:, others].sum(axis=0).argmax()]
            units[:, others] = 0
            units[:, mode] = 1 - values if column in variable.all_columns else 1
    units[:, column] = values
    return units


def find_influential_covariates(posterior: Posterior, data: Data) -> tuple[str, str]:
    """Return the columns that most surely move the top class's probability, and the effect."""
    z_scores = []
    for column in range(len(data.names)):
        units = make_reference_units(data, column, (0.05, 0.95))
        probabilities = posterior.class_probabilities(units)
        effects = (probabilities * posterior.class_effects(units)).sum(axis=-1)
        changes = np.diff([probabilities[..., -1], effects], axis=-1)[..., 0]
        z_scores.append(np.abs(changes.mean(axis=1)) / np.maximum(changes.std(axis=1), 1e-300))
    for_class, for_effect = np.argmax(z_scores, axis=0)
    return data.names[for_class], data.names[for_effect]


def tabulate_contrast(
    posterior: Posterior, data: Data, covariate: str, rng: np.random.Generator
) -> pd.DataFrame:
    """Return draws for units at a covariate's minimum, median and maximum: Figures 6 and 7.

    `probability` is that of the highest class, and `effect` is that of a class drawn for the unit.
    """
    column = data.names.index(covariate)
    units = make_reference_units(data, column, list(_CONTRAST_QUANTILES.values()))
    probabilities, effects = posterior.class_probabilities(units), posterior.class_effects(units)
    draws = rng.permutation(len(probabilities))[:_CONTRAST_DRAW_COUNT]
    probabilities, effects = probabilities[draws], effects[draws]
    uniforms = rng.random((len(draws), len(units), 1))
    classes = (probabilities[..., :-1].cumsum(axis=-1) < uniforms).sum(axis=-1)
    return pd.DataFrame(
        {
            "covariate": covariate,
            "level": np.tile(list(_CONTRAST_QUANTILES), len(draws)),
            "value": np.tile(units[:, column], len(draws)),
            "probability": probabilities[..., -1].ravel(),
            "effect": np.take_along_axis(effects, classes[..., None], axis=-1).ravel(),
        }
    )


def tabulate_checks(posterior: Posterior, data: Data, rng: np.random.Generator) -> pd.DataFrame:
    """Return Figure 9's statistics: of the outcomes in the first row, then of replicated ones."""

    def compute_statistics(outcomes: Matrix) -> pd.DataFrame:
        return pd.DataFrame({name: f(outcomes, axis=1) for name, f in _CHECK_STATISTICS.items()})

    batches = (
        posterior.replicate(_BATCH_SIZE, rng) for _ in range(_REPLICATE_COUNT // _BATCH_SIZE)
    )
    observed = compute_statistics(data.outcome[None])
    return pd.concat([observed, *map(compute_statistics, batches)], ignore_index=True)
