"""Statistics over runs. A `sample` has shape [run_count]. An undefined result is NaN."""

import math
import warnings
from typing import NamedTuple

import numpy as np
from scipy import stats


class Interval(NamedTuple):
    """A point estimate and the bounds of its 95% confidence interval."""

    center: float
    low: float = math.nan
    high: float = math.nan


class Comparison(NamedTuple):
    """Welch's `t`, its degrees of freedom `df` and two-sided `p`, and Cohen's `d`."""

    t: float = math.nan
    df: float = math.nan
    p: float = math.nan
    d: float = math.nan


def compute_mean(sample: np.ndarray) -> float:
    """Return the mean of `sample`."""
    return float(sample.mean()) if len(sample) else math.nan


def compute_median(sample: np.ndarray) -> float:
    """Return the median of `sample`."""
    return float(np.median(sample)) if len(sample) else math.nan


def compute_standard_deviation(sample: np.ndarray) -> float:
    """Return the standard deviation of `sample`, with Bessel's correction."""
    return float(sample.std(ddof=1)) if len(sample) > 1 else math.nan


def compute_t_interval(sample: np.ndarray) -> Interval:
    """Return the mean of `sample` with its Student's t interval."""
    if len(sample) < 2:
        return Interval(compute_mean(sample))
    margin = float(stats.t.ppf(0.975, len(sample) - 1) * stats.sem(sample))
    return Interval(compute_mean(sample), compute_mean(sample) - margin, compute_mean(sample) + margin)


def compute_interquartile_mean(sample: np.ndarray) -> Interval:
    """Return the interquartile mean of `sample` with its Tukey-McLaughlin interval.

    A bootstrap interval is too narrow for the few runs of a study.
    """
    if len(sample) < 2 or np.isnan(sample).any():
        return Interval(compute_mean(sample))
    low, high = stats.mstats.trimmed_mean_ci(sample, limits=(0.25, 0.25))
    return Interval(float(stats.trim_mean(sample, 0.25)), float(low), float(high))


def compare_samples(sample: np.ndarray, baseline: np.ndarray) -> Comparison:
    """Compare `sample` with `baseline` by Welch's test, and by Cohen's d with the pooled standard deviation."""
    variances = [compute_standard_deviation(values) ** 2 for values in (sample, baseline)]
    if min(len(sample), len(baseline)) < 2 or not any(variances):
        return Comparison()
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # SciPy warns on a constant sample.
        test = stats.ttest_ind(sample, baseline, equal_var=False)
    pooled_variance = np.average(variances, weights=[len(sample) - 1, len(baseline) - 1])
    effect_size = (compute_mean(sample) - compute_mean(baseline)) / math.sqrt(pooled_variance)
    return Comparison(float(test.statistic), float(test.df), float(test.pvalue), effect_size)
