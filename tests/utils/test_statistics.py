import numpy as np
import pytest

from vclight.study.curves import compute_running_mean
from vclight.utils import statistics


def make_five_runs(mean, standard_deviation):
    return mean + standard_deviation * np.arange(-2, 3) / np.sqrt(2.5)


def test_welch_test_and_t_interval_match_table_1_of_the_paper():
    treatment = make_five_runs(142.16, 7.72)
    baseline = make_five_runs(116.88, 4.16)
    t, df, p, d = statistics.compare_samples(treatment, baseline)
    assert (round(t, 2), round(df, 1), round(d, 2)) == (6.45, 6.1, 4.08) and p < 0.001
    assert statistics.compute_t_interval(treatment) == pytest.approx([142.16, 132.57, 151.75], abs=0.005)


def test_welch_t_of_table_2_is_21_39_and_not_the_published_19_13():
    assert statistics.compare_samples(make_five_runs(88.45, 5.26), make_five_runs(33.27, 2.37)).t == pytest.approx(
        21.39, abs=0.005
    )


def test_interquartile_mean_ignores_outliers():
    center, low, high = statistics.compute_interquartile_mean(np.array([-100.0, 0, 1, 2, 3, 4, 5, 900]))
    assert center == 2.5 and -100 < low < center < high < 900


@pytest.mark.parametrize("run_count", [3, 5])
def test_interquartile_mean_interval_covers_the_true_mean_with_few_runs(run_count):
    intervals = map(statistics.compute_interquartile_mean, np.random.default_rng(0).normal(size=(500, run_count)))
    assert 0.93 <= np.mean([low < 0 < high for _, low, high in intervals]) <= 0.99
    assert statistics.compute_interquartile_mean(np.full(run_count, 150.0)) == (150, 150, 150)


def test_undefined_statistics_are_nan():
    assert np.isnan(statistics.compare_samples(np.full(5, 150.0), np.full(5, 150.0))).all()
    assert np.isnan(statistics.compute_t_interval(np.ones(1))[1:]).all()
    assert statistics.compare_samples(np.full(5, 150.0), make_five_runs(140, 5)).t == pytest.approx(2 * 5**0.5)


def test_running_mean_uses_a_shorter_window_at_the_start():
    assert compute_running_mean(np.array([2.0, 4, 6, 0]), 2).tolist() == [2, 3, 5, 3]
