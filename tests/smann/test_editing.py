from pathlib import Path

import numpy as np
import torch

import vclight
from tests.support import synthetic
from vclight import memory


def test_added_clip_changes_the_scores_of_similar_clips_until_it_is_removed(smann, capsys, get_cli_error):
    added, unseen = (synthetic.make_fade(synthetic.BLUE, 14, np.random.default_rng(seed)) for seed in (0, 1))
    good = synthetic.make_clips(seed=1)[-1].frames
    np.save("blue.npy", added)
    original = smann.save("fit").read_bytes()

    memory.main(["add", "fit", "blue.npy", "--value=-1", "--out=extended"])
    extended = vclight.load_smann("extended")
    assert extended.score(unseen).fear[-1] > max(0.7, smann.score(unseen).fear[-1] + 0.3)
    assert extended.names[extended.score(unseen).nearest[-1]] == "blue.npy"
    assert extended.score(good).hope[-1] > 0.8 and Path("fit/smann.pt").read_bytes() == original

    memory.main(["remove", "extended", "blue.npy", "--out=restored"])
    assert torch.allclose(vclight.load_smann("restored").score(unseen).fear, smann.score(unseen).fear)
    assert "Did you mean blue.npy?" in get_cli_error(memory.main, "remove", "extended", "blue.mp4")


def test_removing_all_bad_clips_zeroes_fear_and_renumbers_the_other_clips(smann):
    bad, good = synthetic.make_clips(1, 1, seed=1)
    reduced = smann
    for name in smann.names[:6]:
        reduced = vclight.without_demonstration(reduced, name)
    assert smann.score(bad.frames).fear[-1] > 0.5 and reduced.score(bad.frames).fear.max() == 0
    assert reduced.names[reduced.score(good.frames).nearest[-1]] == smann.names[smann.score(good.frames).nearest[-1]]
