import errno
import zipfile
from pathlib import Path
from unittest.mock import Mock

import av
import numpy as np
import pytest
from PIL import Image

from tests.support.synthetic import write_ramp_video
from vclight import VclightError, fit, read_demonstrations, rl


def test_yaml_with_unbounded_expansion_is_rejected(get_cli_error):
    lines = ["a0: &a0 {x: 1}"] + [f"a{n}: &a{n} {{p: *a{n - 1}, q: *a{n - 1}}}" for n in range(1, 60)]
    for text in ("\n".join(lines), "a: &a {b: *a}", "a: " + "[" * 5000):
        Path("large.yaml").write_text(text)
        assert "Simplify it" in get_cli_error(rl.main, "ppo", "--config=large.yaml")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--ppo.envs=4096", "--ppo.rollout_steps=60000"], "A rollout may have"),
        (["--model.read_heads=200", "--model.width=4000"], "would need a tensor"),
    ],
)
def test_settings_that_would_exhaust_memory_are_rejected(get_cli_error, flags, message):
    assert message in get_cli_error(rl.main, "ppo", *flags)


def test_array_with_an_oversized_frame_or_header_is_rejected(demos_directory, get_cli_error):
    np.save(demos_directory / "bad/wide.npy", np.zeros((3, 2, 9000, 3), np.uint8))
    assert "limit is 8,192" in get_cli_error(fit.main, "smann", f"--demos={demos_directory}")
    with zipfile.ZipFile(demos_directory / "bad/claims.npz", "w") as archive, archive.open("frames.npy", "w") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "|u1", "fortran_order": False, "shape": (10**9, 99, 99, 3)}
        )
    assert "claims.npz is corrupt" in get_cli_error(fit.main, "smann", f"--demos={demos_directory}")


def test_segments_count_toward_the_clip_limit():
    Path("demos").mkdir()
    write_ramp_video("demos/long.mp4")
    Path("demos/labels.csv").write_text(
        "path,value,start\n" + "".join(f"long.mp4,-1,{i / 10_000}\n" for i in range(10_001))
    )
    with pytest.raises(VclightError, match="more than 10,000 clips"):
        read_demonstrations("demos")


@pytest.mark.parametrize(
    ("module", "function", "error", "expected"),
    [
        (np, "load", MemoryError(), "Out of memory while reading .*array.npy"),
        (np, "load", OSError(errno.ENOMEM, "Cannot allocate memory"), "Out of memory while reading .*array.npy"),
        (np, "load", OSError(errno.EACCES, "Permission denied"), "Cannot read .*array.npy.*Permission denied"),
        (np, "stack", MemoryError(), "Out of memory while reading .*array.npy"),
        (Image, "open", MemoryError(), "Out of memory while reading .*0.png"),
        (av, "open", av.error.MemoryError(errno.ENOMEM, "Cannot allocate memory"), "Out of memory .*video.mp4"),
    ],
)
def test_memory_and_access_errors_are_not_reported_as_corruption(monkeypatch, module, function, error, expected):
    Path("demos/bad/images").mkdir(parents=True)
    np.save("demos/bad/array.npy", np.zeros((5, 8, 8, 3), np.uint8))
    Image.new("RGB", (8, 8)).save("demos/bad/images/0.png")
    write_ramp_video("demos/bad/video.mp4")
    monkeypatch.setattr(module, function, Mock(side_effect=error))
    with pytest.raises(VclightError, match=expected):
        read_demonstrations("demos")
