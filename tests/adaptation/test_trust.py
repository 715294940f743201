from dataclasses import replace

import pytest

from tests.support import synthetic
from tests.support.cue_experiments import ConditioningSubject
from vclight.adaptation.settings import AdaptationSettings
from vclight.adaptation.trust import TrustEstimator


@pytest.mark.parametrize(
    ("settings", "expected_trust", "expected_distrusted"),
    [({}, 0.75 / 3.75, ["liar"]), ({"trust_prior_count": 3}, 3 / 6, []), ({"trust_threshold": 0.1}, 0.75 / 3.75, [])],
)
def test_demonstrator_who_labels_deaths_good_loses_trust(smann, settings, expected_trust, expected_distrusted):
    correct = [replace(clip, demonstrator="honest") for clip in synthetic.make_clips()]
    mislabeled = [replace(clip, demonstrator="liar", value=-clip.value) for clip in synthetic.make_clips(seed=1)]
    estimator = TrustEstimator(correct + mislabeled, smann, AdaptationSettings(**settings))
    estimator.update_trust(ConditioningSubject(smann).render_frames("RRR"))
    assert estimator.get_trust_by_demonstrator() == {"honest": 1, "liar": pytest.approx(expected_trust)}
    assert estimator.get_distrusted_demonstrators() == expected_distrusted
