import io
import json
import shutil
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from minari.data_collector import EpisodeBuffer
from PIL import Image

from tests.support import synthetic
from vclight import VclightError, read_demonstrations


def read_ramp_clips(directory, seconds_per_step=None):
    """Return the value and the frame indices of each clip, by name."""
    clips = read_demonstrations(directory, seconds_per_step)
    return {clip.name: (clip.value, [round(frame.mean() / 8) for frame in clip.frames]) for clip in clips}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minari_episodes_get_the_label_of_their_directory(monkeypatch, data_format):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("demos/bad").resolve()))
    space = gym.spaces.Dict(camera=gym.spaces.Box(0, 255, (32, 32, 3), np.uint8), speed=gym.spaces.Box(0, 1, (2,)))
    space["range"] = gym.spaces.Box(0, 10, (32, 32, 1))  # A depth map, in meters.
    episodes = [
        EpisodeBuffer(
            observations={
                "camera": np.stack([synthetic.make_frame(np.ones(3), 8 * level, 32) for level in frame_indices]),
                "range": np.ones((3, 32, 32, 1), np.float32),
                "speed": np.zeros((3, 2), np.float32),
            },
            actions=[0, 1],
            rewards=[0.0, 0.0],
            terminations=[False, True],
            truncations=[False, False],
        )
        for frame_indices in ([1, 2, 3], [7, 8, 9])
    ]
    minari.create_dataset_from_buffers(
        "falls-v0", episodes, observation_space=space, action_space=gym.spaces.Discrete(2), data_format=data_format
    )
    assert read_ramp_clips("demos") == {
        "bad/falls-v0/episode_0": (-1, [1, 2, 3]),
        "bad/falls-v0/episode_1": (-1, [7, 8, 9]),
    }


def test_minari_dataset_cannot_import_its_environment():
    Path("demos/data").mkdir(parents=True)
    Path("demos/data/metadata.json").write_text(json.dumps({"env_spec": "{}", "data_format": "hdf5"}))
    with pytest.raises(VclightError, match="does not declare its spaces"):
        read_ramp_clips("demos")


def write_lerobot(directory, cameras):
    """The layout of LeRobot v3.0: three episodes of ten frames in one video."""
    row = {"episode_index": [0, 1, 2]}
    for camera in cameras:
        (video := directory / f"videos/{camera}/chunk-000/file-000.mp4").parent.mkdir(parents=True)
        synthetic.write_ramp_video(video)
        file_indices = {"chunk_index": [0] * 3, "file_index": [0] * 3}
        times = {"from_timestamp": [0.0, 1.0, 2.0], "to_timestamp": [1.0, 2.0, 3.0]}
        row |= {f"videos/{camera}/{key}": column for key, column in (file_indices | times).items()}
    (directory / "meta/episodes/chunk-000").mkdir(parents=True)
    pq.write_table(pa.table(row), directory / "meta/episodes/chunk-000/file-000.parquet")
    info = {
        "codebase_version": "v3.0",
        "fps": 10,
        "total_episodes": 3,
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
        "features": {camera: {"dtype": "video"} for camera in cameras} | {"action": {"dtype": "float32"}},
    }
    (directory / "meta/info.json").write_text(json.dumps(info))


def test_lerobot_episode_has_no_frame_of_adjacent_episodes():
    write_lerobot(Path("demos/good/arm"), ["top"])
    assert read_ramp_clips("demos")["good/arm/episode_1"] == (1, list(range(10, 20)))
    assert read_ramp_clips("demos", seconds_per_step=4.0)["good/arm/episode_1"] == (1, [10, 19])


def test_labels_select_episodes_and_cameras():
    write_lerobot(Path("arm"), ["top", "wrist"])
    with pytest.raises(VclightError, match="top/episode_0"):
        read_ramp_clips("arm")
    Path("arm/labels.csv").write_text("path,value,start\nwrist/episode_2,-1,0.7\n")
    assert read_ramp_clips("arm") == {"wrist/episode_2@0.7-inf": (-1, [27, 28, 29])}


def test_corrupt_dataset_is_reported():
    write_lerobot(Path("demos/bad/arm"), ["top"])
    Path("demos/bad/arm/meta/episodes/chunk-000/file-000.parquet").write_text("truncated")
    with pytest.raises(VclightError, match="bad/arm is corrupt"):
        read_ramp_clips("demos")


def update_lerobot_info(directory, **entries):
    path = directory / "meta/info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | entries))


@pytest.mark.parametrize("missing", ["meta/episodes", "meta/info.json", "meta", "videos"])
def test_incomplete_lerobot_dataset_is_rejected(demos_directory, missing):
    write_lerobot(demos_directory / "bad/arm", ["top"])
    shutil.move(demos_directory / "bad/arm" / missing, "removed")
    with pytest.raises(VclightError, match=r"bad/arm is incomplete|Cannot read .*bad/arm"):
        read_ramp_clips(demos_directory)


def test_lerobot_metadata_that_lacks_some_episodes_is_rejected():
    write_lerobot(directory := Path("demos/bad/arm"), ["top"])
    update_lerobot_info(directory, total_episodes=5)
    with pytest.raises(VclightError, match="lists 3 episodes, expected 5"):
        read_ramp_clips("demos")


@pytest.mark.parametrize("dtype", ["video", "image"])
def test_lerobot_v2_is_read(dtype):
    (directory := Path("demos/bad/arm")).joinpath("meta").mkdir(parents=True)
    info = {
        "codebase_version": "v2.1",
        "fps": 10,
        "total_episodes": 2,
        "chunks_size": 1,
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
        "features": {"top": {"dtype": dtype}},
    }
    (directory / "meta/info.json").write_text(json.dumps(info))
    (directory / "meta/episodes.jsonl").write_text(
        '{"episode_index": 0, "length": 4}\n{"episode_index": 1, "length": 6}\n'
    )
    for index, length in enumerate((4, 6)):
        if dtype == "video":
            (path := directory / f"videos/chunk-00{index}/top/episode_00000{index}.mp4").parent.mkdir(parents=True)
            synthetic.write_ramp_video(path, range(length))
        else:
            (path := directory / f"data/chunk-00{index}/episode_00000{index}.parquet").parent.mkdir(parents=True)
            images = [{"bytes": encode_png(8 * frame_index), "path": None} for frame_index in range(length)]
            pq.write_table(pa.table({"episode_index": [index] * length, "top": images}), path)
    assert read_ramp_clips("demos") == {
        "bad/arm/episode_0": (-1, [0, 1, 2, 3]),
        "bad/arm/episode_1": (-1, [0, 1, 2, 3, 4, 5]),
    }
    assert read_ramp_clips("demos", seconds_per_step=0.2)["bad/arm/episode_1"] == (-1, [0, 2, 4, 5])
    assert {clip.seconds_per_step for clip in read_demonstrations("demos")} == {0.1}


def encode_png(level):
    Image.new("L", (16, 16), level).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("camera", "details"),
    [("range", {"info": {"video.is_depth_map": True}}), ("range", {"info": {"is_depth_map": True}}), ("top_depth", {})],
)
def test_depth_map_is_not_a_second_camera_but_can_be_selected(camera, details):
    write_lerobot(directory := Path("demos/bad/arm"), [camera, "top"])
    update_lerobot_info(directory, features={camera: {"dtype": "video"} | details, "top": {"dtype": "video"}})
    synthetic.write_ramp_video(directory / f"videos/{camera}/chunk-000/file-000.mp4", range(0, 60, 2))
    expected = {f"bad/arm/episode_{index}": (-1, list(range(10 * index, 10 * index + 10))) for index in range(3)}
    assert read_ramp_clips("demos") == expected
    Path("demos/labels.csv").write_text(f"path\nbad/arm/top/episode_1\nbad/arm/{camera}/episode_0\n")
    assert read_ramp_clips("demos") == {
        f"bad/arm/{camera}/episode_0": (-1, [0, 1, 2, 3, 4]),
        "bad/arm/top/episode_1": expected["bad/arm/episode_1"],
    }


def test_segments_of_a_lerobot_episode_share_no_frame_and_stay_inside_it():
    write_lerobot(Path("arm"), ["top"])
    Path("arm/labels.csv").write_text("path,value,start,end\nepisode_1,-1,0,0.4\nepisode_1,1,0.4,1\n")
    assert list(read_ramp_clips("arm").values()) == [(-1, [10, 11, 12, 13]), (1, [14, 15, 16, 17, 18, 19])]
    Path("arm/labels.csv").write_text("path,value,start,end\nepisode_1,-1,0,1.8\n")
    with pytest.raises(VclightError, match=r"lasts 1\.0 s"):
        read_ramp_clips("arm")
