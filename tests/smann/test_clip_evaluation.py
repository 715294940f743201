from dataclasses import replace

from tests.support import synthetic
from vclight.pipeline.messages import format_result
from vclight.pipeline.result import Result
from vclight.smann.clip_evaluation import ClipScore, compute_ranking_accuracy


def test_ranking_accuracy_pairs_clips_only_within_a_fold():
    first_fold = [ClipScore("", -1, -0.5), ClipScore("", 0, -0.6), ClipScore("", 1, 0.3)]
    assert compute_ranking_accuracy([first_fold, [ClipScore("", -1, 0.4), ClipScore("", 1, 0.5)]]) == 3 / 4


def test_only_the_mislabeled_clip_is_reported(fit_toy_smann):
    clips = synthetic.make_clips(8, 8)
    result = fit_toy_smann(clips)
    assert (result.ranking_accuracy, result.mislabeled_clip_candidates) == (1, [])
    clips[3] = replace(clips[3], value=1.0)
    summary = fit_toy_smann(clips).get_metrics() | {"demonstrations": 16}
    assert "check their labels: bad/private-3.npz." in format_result(Result("run", summary))
