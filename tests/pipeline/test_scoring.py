import csv
import os
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
import torch

from tests.support import synthetic
from vclight.score import main


def test_clip_longer_than_a_chunk_is_scored_as_one_and_its_peaks_are_printed(smann, capsys):
    bad, good = (clip.frames for clip in synthetic.make_clips(bad=1, good=1, seed=9))
    frames = np.concatenate([*[bad[:4]] * 62, bad, bad[:4], good])
    np.save("clip.npy", frames)
    smann.save("fit")
    main(["fit", "clip.npy", "--out=scores"])

    with Path("scores/scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [float(row["fear"]) for row in rows] == pytest.approx(smann.score(frames).fear.tolist(), abs=1e-4)
    fear, hope = (line for line in capsys.readouterr().out.splitlines() if line.startswith(("Step 261", "Step 279")))
    assert "fear" in fear and "bad/private" in fear and "hope" in hope and "good/private" in hope
    with av.open("scores/scores.mp4") as video:
        assert video.streams.video[0].frames == len(frames)
    assert Path("scores/scores.png").read_bytes().startswith(b"\x89PNG")


def test_scores_do_not_depend_on_the_batch_size(smann):
    frames = synthetic.make_clips()[0].frames
    actual = torch.cat([scores.fear for scores in smann.score_batches(frames[:, None])])
    torch.testing.assert_close(actual, smann.score(frames).fear, atol=1e-4, rtol=0)


def test_error_names_a_missing_clip(smann, get_cli_error):
    smann.save("fit")
    assert "clip.mp4 does not exist" in get_cli_error(main, "fit", "clip.mp4")


def test_file_names_that_are_not_utf8_are_escaped(smann, capsys):
    name = os.fsdecode(b"caf\xe9")
    np.save(f"{name}.npy", synthetic.make_clips(seed=9)[0].frames)
    replace(smann, names=[name] * len(smann.names)).save(name)
    main([name, f"{name}.npy", f"--out={name}-scores"])
    assert r"most like caf\udce9" in capsys.readouterr().out
    assert r"caf\udce9" in Path(f"{name}-scores/scores.csv").read_text("utf-8")
