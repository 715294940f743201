import pygame
import pytest

import vclight
from tests.support import synthetic
from vclight.demos.__main__ import main
from vclight.demos.directory import iterate_demonstrations


def test_policy_episodes_are_labeled_by_outcome_and_later_clips_overwrite_none():
    assert vclight.record("ClipPlayback-v0", lambda _: 0, "demos", good=1, bad=2, safe=1) == {"bad": 2, "safe": 1}
    before = {clip.name: clip.frames for clip in iterate_demonstrations("demos")}
    main(
        [
            "record",
            "--env.id=tests.support.toy_envs:ClipPlayback-v0",
            "--policy=random",
            "--good=0",
            "--bad=1",
            "--seed=1",
            "--out=demos",
        ]
    )
    after = {clip.name: clip for clip in iterate_demonstrations("demos")}
    assert list(after) == ["bad/000.npz", "bad/001.npz", "bad/002.npz", "safe/000.npz"]
    assert all((after[name].frames == frames).all() for name, frames in before.items())
    for clip in after.values():
        assert clip.frames[-1].mean((0, 1)).argmax() == (synthetic.RED if clip.value else synthetic.GREEN).argmax()


def mock_key_events(monkeypatch, *steps):
    """Each poll of the event queue returns the keys of one of `steps`. A name that starts with - is a release."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    remaining_steps = iter(steps)

    def get_events():
        return [
            pygame.event.Event(
                pygame.KEYUP if key[0] == "-" else pygame.KEYDOWN, key=pygame.key.key_code(key.strip("-"))
            )
            for key in next(remaining_steps).split()
        ]

    monkeypatch.setattr(pygame.event, "get", get_events)


def test_held_key_repeats_its_action_and_a_label_key_saves_the_clip(monkeypatch):
    held_key_steps = ["left", "", "", "-left", "", ""]
    mock_key_events(
        monkeypatch,
        *held_key_steps,
        "b",
        *held_key_steps,
        "backspace",
        "right -right",
        "g",
        "right -right",
        "g",
        "up",
        "escape",
    )
    main(["record", "--policy=keyboard", "--demonstrator=me", "--out=demos"])
    clips = [(clip.name, len(clip.frames), clip.demonstrator) for clip in iterate_demonstrations("demos")]
    assert clips == [("bad/000.npz", 4, "me"), ("good/000.npz", 3, "me")]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--policy=keyboard", "--keys.g=0"], "ends a clip"),
        (["--policy=keyboard", "--keys.left=9"], "Discrete(3)"),
        (["--policy=keyboard", "--good=3"], "no effect"),
        (["--policy=keybord"], "scripted, keyboard"),
        (["--policy=nowhere:act"], "cannot be imported"),
    ],
)
def test_invalid_flag_is_rejected_before_recording(get_cli_error, flags, message):
    assert message in get_cli_error(main, "record", *flags)
