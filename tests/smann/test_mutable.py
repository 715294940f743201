from dataclasses import FrozenInstanceError

import numpy as np
import pytest
import torch

from tests.support import synthetic
from vclight.smann.mutable import MutableSMANN

FRAMES = synthetic.make_clips(seed=1)[-1].frames


def add_fear(mutable):
    keys = mutable.evaluate_windows(mutable.encode(FRAMES[None, -3:])).residual_keys
    mutable.network.residual_memory.update_values(keys, np.array([[0.5, 0]]), learning_rate=1)


def test_updates_change_neither_the_source_nor_a_frozen_copy(smann):
    expected = smann.score(FRAMES).fear
    mutable = MutableSMANN(smann)
    frozen = mutable.freeze()
    add_fear(mutable)
    mutable.names.clear()
    torch.testing.assert_close(mutable.freeze().score(FRAMES).fear[-1], expected[-1] + 0.5)
    for unchanged in (smann, frozen):
        assert torch.equal(unchanged.score(FRAMES).fear, expected) and len(unchanged.names) == 12


def test_load_checkpoint_restores_the_same_network_object(smann):
    mutable = MutableSMANN(smann)
    network = mutable.network
    add_fear(mutable)
    mutable.load_checkpoint(smann.to_checkpoint() | {"hope_skill": 0.25}, ["renamed"])
    assert mutable.network is network and (mutable.names, mutable.hope_skill) == (["renamed"], 0.25)
    assert torch.equal(mutable.score(FRAMES).fear, smann.score(FRAMES).fear)


@pytest.mark.parametrize("name", ["names", "hope_skill", "includes_color_features", "network"])
def test_frozen_smann_rejects_assignment(smann, name):
    with pytest.raises(FrozenInstanceError):
        setattr(smann, name, None)
