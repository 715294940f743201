import torch

from tests.support import synthetic
from vclight.smann.padding import compute_window_indices


def test_first_frame_of_each_episode_pads_its_windows():
    assert compute_window_indices(torch.arange(3), 3).tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 2]]
    actual = compute_window_indices(torch.tensor([4, 6, 9]), 3, first_indices=torch.tensor([0, 5, 9]))
    assert actual.tolist() == [[2, 3, 4], [5, 5, 6], [9, 9, 9]]


def test_scores_do_not_depend_on_the_batch_boundaries(smann):
    frames = synthetic.make_clips(seed=1)[0].frames
    batches = smann.score_batches([frames[:1], frames[1:2], frames[2:7], frames[7:]])
    torch.testing.assert_close(torch.cat([scores.fear for scores in batches]), smann.score(frames).fear)
