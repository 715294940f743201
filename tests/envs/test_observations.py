import numpy as np
import pytest
from gymnasium import spaces

from vclight import VclightError
from vclight.envs.observations import ObservationLayout

IMAGE = spaces.Box(0, 255, (16, 20, 1), np.uint8)


def test_nested_observation_is_split_into_an_image_and_a_vector():
    arm = spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(0, 255, (1, 1, 2), np.uint8)])
    layout = ObservationLayout.from_space(spaces.Dict({"arm": arm, "camera": IMAGE, "mission": spaces.Text(9)}))
    arrays = layout({"arm": (2, np.array([[[7, 9]]], np.uint8)), "camera": np.full(IMAGE.shape, 5, np.uint8)})
    assert arrays["vector"].tolist() == [0, 1, 0, 7, 9] and layout.vector_size == 5
    assert arrays["pixels"].shape == (16, 20, 3) and (arrays["pixels"] == 5).all()


def test_several_images_require_an_image_key():
    space = spaces.Dict({"left": IMAGE, "right": IMAGE})
    with pytest.raises(VclightError, match="several images"):
        ObservationLayout.from_space(space)
    layout = ObservationLayout.from_space(space, "right")
    assert (layout.image_key_path, layout.vector_entries) == (("right",), ())
