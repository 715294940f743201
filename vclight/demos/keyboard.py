"""Recording demonstrations from the keyboard."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

import gymnasium as gym
import numpy as np

from vclight.demos.demonstration import Demonstration
from vclight.demos.episode_recorder import EpisodeRecorder
from vclight.utils.errors import VclightError, import_optional
from vclight.utils.seeding import SeedStream, derive_seed

CLIP_LABEL_KEYS = {"g": "good", "b": "bad", "s": "safe"}
NO_KEY = "none"
_DISCARD_KEY = "backspace"
_QUIT_KEY = "escape"
_WINDOW_HEIGHT = 600


def resolve_key_bindings(space: gym.Space, keys: Mapping[str, Any]) -> dict[str, Any]:
    """Validate `keys`, a map from key name to action in `space`. If it is empty, digits select discrete actions."""
    if isinstance(space, gym.spaces.Discrete) and not keys:
        keys = {str(index): space.start + index for index in range(min(int(space.n), 10))}
    if not keys:
        raise VclightError("Continuous actions need keys, as in --keys.left=[-1] --keys.right=[1] --keys.none=[0].")
    actions = {}
    for key, action in keys.items():
        if key.lower() in (*CLIP_LABEL_KEYS, _DISCARD_KEY, _QUIT_KEY):
            raise VclightError(f"keys.{key} is reserved, because that key ends a clip. Choose another.")
        is_vector = isinstance(space, gym.spaces.Box) and np.asarray(action).dtype.kind in "if"
        actions[key.lower()] = np.array(action, space.dtype, ndmin=1) if is_vector else action
        if not space.contains(actions[key.lower()]):
            raise VclightError(f"keys.{key} is {action}, expected an action in {space}. Correct it.")
    return actions


def record_keyboard(recorder: EpisodeRecorder, keys: Mapping[str, Any], seed: int) -> Iterator[Demonstration]:
    """Yield a clip each time the user presses a label key. It has the frames since the last reset.

    Args:
        recorder: The environment to act in.
        keys: The action of each key name. The environment pauses while no key is held, unless `none` has an action.
        seed: Seeds the episodes.
    """
    pygame = import_optional("pygame", extra="keyboard")
    return _record_in_window(pygame, recorder, resolve_key_bindings(recorder.env.action_space, keys), seed)


def _record_in_window(
    pygame: Any, recorder: EpisodeRecorder, actions: Mapping[str, Any], seed: int
) -> Iterator[Demonstration]:
    with recorder:
        recorder.reset(derive_seed(seed, SeedStream.RECORD, 0))
        height, width, _ = recorder.frames[0].shape
        try:
            pygame.display.init()
            screen = pygame.display.set_mode((_WINDOW_HEIGHT * width // height, _WINDOW_HEIGHT))
            actions_by_key_code = {pygame.key.key_code(key): action for key, action in actions.items() if key != NO_KEY}
        except (pygame.error, ValueError) as error:
            raise VclightError(f"Recording from the keyboard failed: {error}. Check the display and --keys.") from None
        if pygame.display.get_driver() == "offscreen":
            raise VclightError("There is no display to record in. Record on a desktop, or use another --policy.")
        print(f"Act with {', '.join(key for key in actions if key != NO_KEY)}. Keep a clip with g (good), b (bad) or")
        print("s (safe), or discard it with Backspace. Escape stops.")
        try:
            yield from _run_event_loop(pygame, screen, recorder, actions_by_key_code, actions.get(NO_KEY), seed)
        finally:
            pygame.display.quit()


def _run_event_loop(
    pygame: Any, screen: Any, recorder: EpisodeRecorder, actions: Mapping[int, Any], default_action: Any, seed: int
) -> Iterator[Demonstration]:
    clock = pygame.time.Clock()
    episode_indices = count(1)
    held_keys: list[int] = []
    while True:
        new_keys = []  # A key that goes down and up within one step still acts once.
        for event in pygame.event.get():
            name = pygame.key.name(event.key) if event.type == pygame.KEYDOWN else None
            if event.type == pygame.QUIT or name == _QUIT_KEY:
                return
            if name == _DISCARD_KEY or (name in CLIP_LABEL_KEYS and recorder.is_long_enough):
                if name in CLIP_LABEL_KEYS:
                    yield recorder.create_demonstration(CLIP_LABEL_KEYS[name], 0)
                recorder.reset(derive_seed(seed, SeedStream.RECORD, next(episode_indices)))
            elif name is not None and event.key in actions:
                held_keys.append(event.key)
                new_keys.append(event.key)
            elif event.type == pygame.KEYUP:
                held_keys = [key for key in held_keys if key != event.key]
        active_keys = held_keys + new_keys
        if not recorder.outcome and (active_keys or (default_action is not None and len(recorder.frames) > 1)):
            recorder.step(actions[active_keys[-1]] if active_keys else default_action)
        surface = pygame.surfarray.make_surface(recorder.frames[-1].swapaxes(0, 1))
        screen.blit(pygame.transform.scale(surface, screen.get_size()), (0, 0))
        pygame.display.set_caption(
            f"{recorder.outcome}: g, b, s or Backspace" if recorder.outcome else f"step {len(recorder.frames)}"
        )
        pygame.display.flip()
        clock.tick(1 / recorder.env_info.seconds_per_step)
