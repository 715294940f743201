import json
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

from tests.support import synthetic
from tests.support.cue_experiments import ConditioningSubject, make_rollout
from vclight import load_policy, load_smann, pipeline, rl
from vclight.adaptation.memory_updater import OUTCOME_KEY
from vclight.adaptation.online_adapter import OnlineAdapter
from vclight.adaptation.settings import AdaptationSettings
from vclight.demos.directory import save_demonstration
from vclight.settings import RunSettings
from vclight.smann import fitting

SETTINGS = {
    "demos": "clips",
    "env": {"id": "tests.support.toy_envs:ClipPlayback-v0", "workers": 1},
    "model": {"frame_size": 16, "steps": 10},
    "ppo": {"total_steps": 1024, "eval_episodes": 0},
}


def save_mislabeled_clips(clips):
    for index, clip in enumerate(clips):
        mislabeled = replace(clip, value=-clip.value, demonstrator="liar")
        save_demonstration(replace(mislabeled, name=f"{mislabeled.verdict}/{index}.npz"), Path("clips"))


def test_refit_excludes_a_distrusted_demonstrator_and_logs_the_policy_reset():
    for clip in synthetic.make_clips(1, 1, length=11):
        save_demonstration(replace(clip, demonstrator="honest"), Path("clips"))
    save_mislabeled_clips(synthetic.make_clips(2, 2, seed=1, length=21))
    result = pipeline.train(RunSettings.parse(SETTINGS | {"out": "run", "ppo.learning_rate": 1e-6}))

    initial = load_smann("run")
    adapted = load_smann("run/revised")
    assert result.summary["distrusted"] == ["liar"] and len(initial.names) == 6
    assert sorted(adapted.names) == ["bad/private-0.npz", "good/private-0.npz"]
    # Each discount leaves a third of the hope at the start of a clip, 20 and 10 steps before its end.
    assert (initial.settings.hope_discount, adapted.settings.hope_discount) == (0.947, 0.896)

    last_metrics = json.loads(Path("run/metrics.jsonl").read_text().splitlines()[-1])
    assert last_metrics["experience/policy_resets"] == result.summary["policy_resets"] == 1
    assert "reset the warm-started policy: 1 in total" in pipeline.format_result(result)
    weight = load_policy("run").network.encoder.projection.weight
    assert torch.allclose(weight, adapted.network.encoder.projection.weight, atol=1e-4)
    assert not torch.allclose(weight, initial.network.encoder.projection.weight, atol=1e-4)


def test_failed_refit_is_reported_as_failed_and_is_not_repeated(monkeypatch):
    """Without the only demonstrator, who mislabels every clip, no clip is left to fit."""
    save_mislabeled_clips(synthetic.make_clips(2, 2))
    monkeypatch.setattr(fitting, "fit_smann", fit_smann := Mock(wraps=fitting.fit_smann))
    result = pipeline.train(RunSettings.parse(SETTINGS))
    assert fit_smann.call_count == 2 and len(load_smann(result.output_directory / "revised").names) == 4
    assert "the refit failed, so the SMANN still uses them: No demonstration has" in pipeline.format_result(result)
    assert result.summary["policy_resets"] == 0


def test_bad_clips_are_relabeled_after_extinction_of_their_fear(smann):
    clips = synthetic.make_clips()
    refit = Mock(return_value=smann)
    adapter = OnlineAdapter(smann, AdaptationSettings(), clips, refit, env_count=1, action_count=1, fear_weight=1)
    reward = ConditioningSubject(smann).reward
    # The agent repeats the last three frames of a bad clip, and survives.
    frames = torch.from_numpy(clips[0].frames[[0, *[-3, -2, -1] * 4]])
    for _ in range(30):
        reward.set_smann(adapter.smann)
        rollout = reward(make_rollout(frames))
        rollout["action"] = torch.zeros(rollout.shape, dtype=torch.long)
        rollout[OUTCOME_KEY] = dict.fromkeys(("died", "succeeded", "is_unrewarded"), rollout["action"].bool())
        if adapter.update_smann(rollout):
            break
    assert adapter.get_summary()["absolved"] == [clip.name for clip in clips[:6]]
    # They are as long as the good clips, so they get the full value of those.
    assert [clip.value for clip in refit.call_args.args[0]] == [1] * 12


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--adaptation.stall_steps=8", "--experience=false"], "adaptation.stall_steps has no effect"),
        (["--adaptation.stall_steps=8", "--reward.rule=gated"], "adaptation.stall_steps has no effect"),
        (["--adaptation.trust_threshold=0.5", "--smann=fit"], "adaptation.trust_threshold has no effect"),
        (["--adaptation.history_steps=4"], "adaptation.extinction_steps=8 exceeds adaptation.history_steps=4"),
    ],
)
def test_inactive_or_inconsistent_setting_is_rejected(get_cli_error, flags, message):
    assert message in get_cli_error(rl.main, "ppo", *flags)
