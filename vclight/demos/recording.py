"""Recording a scripted demonstrator, or any callable policy."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator
from tqdm import tqdm

from vclight.demos.demonstration import CLIP_LABEL_VALUES, Demonstration
from vclight.demos.directory import save_demonstration
from vclight.demos.episode_recorder import EpisodeRecorder
from vclight.demos.settings import RecordSettings
from vclight.envs.factory import validate_env
from vclight.envs.registry import KNOWN_ENVS
from vclight.envs.settings import EnvSettings
from vclight.utils.errors import VclightError
from vclight.utils.seeding import SeedStream, derive_seed

Policy = Callable[[Any], Any]
Demonstrator = Callable[[gym.Env, np.random.Generator, str], Policy]
"""Called after each reset with (env, rng, clip label). Returns a policy that aims at that label's outcome."""

_MAX_ATTEMPTS = 50
_MAX_UNUSED_EPISODES = 100
_OUTCOME_BY_LABEL = {"bad": "death", "good": "success", "safe": "success"}
_LABEL_BY_OUTCOME = {"death": "bad", "success": "good", "timeout": "safe"}


def record_scripted(env: EnvSettings, settings: RecordSettings, seed: int) -> Iterator[Demonstration]:
    """Validate `env` now, and record the clips in `settings` with its scripted demonstrator during iteration."""
    if env.id not in KNOWN_ENVS:
        raise VclightError(
            f"{env.id} has no scripted demonstrator; only {', '.join(KNOWN_ENVS)} have one. "
            "Pass your own clips with --demos, or record some with `python -m vclight.demos record --policy=keyboard`."
        )
    demonstrator: Any = load_env_creator(KNOWN_ENVS[env.id].demonstrator_entry_point)
    return record_demonstrator(EpisodeRecorder(env, settings, "scripted"), demonstrator, seed)


def record_demonstrator(recorder: EpisodeRecorder, demonstrator: Demonstrator, seed: int) -> Iterator[Demonstration]:
    """Yield exactly the clip counts in `recorder.settings` from `demonstrator`, each from its own child of `seed`."""
    requested_clips = [
        (label, index) for label in CLIP_LABEL_VALUES for index in range(getattr(recorder.settings, label))
    ]
    with recorder:
        for label, index in tqdm(requested_clips, "Recording", unit="clip", leave=False, disable=None):
            rng = np.random.default_rng(
                derive_seed(seed, SeedStream.RECORD, list(CLIP_LABEL_VALUES).index(label), index)
            )
            _record_episode_with_label(label, recorder, demonstrator, rng)
            yield recorder.create_demonstration(label, index)


def _record_episode_with_label(
    label: str, recorder: EpisodeRecorder, demonstrator: Demonstrator, rng: np.random.Generator
) -> None:
    for _ in range(_MAX_ATTEMPTS):
        recorder.reset(int(rng.integers(2**63)))
        _run_episode(recorder, demonstrator(recorder.env, rng, label))
        if label == "safe":
            del recorder.frames[int(len(recorder.frames) * rng.uniform(0.2, 0.8)) :]
        if recorder.outcome == _OUTCOME_BY_LABEL[label] and recorder.is_long_enough:
            return
    raise VclightError(
        f"In {_MAX_ATTEMPTS} episodes the demonstrator produced no {label} clip that is long enough. "
        "Check env.success, env.max_episode_steps, record.frames and record.stride."
    )


def _run_episode(recorder: EpisodeRecorder, policy: Policy) -> None:
    while not recorder.outcome:
        recorder.step(policy(recorder.observation))


def record_policy(recorder: EpisodeRecorder, policy: Policy | None, seed: int) -> Iterator[Demonstration]:
    """Yield episodes of `policy` (None is random) in `recorder`, each labeled by its outcome.

    Recording stops when `recorder.settings` has its clip counts, or after _MAX_UNUSED_EPISODES consecutive episodes
    that add no clip. `seed` seeds the episodes and the random actions.
    """
    remaining = {label: getattr(recorder.settings, label) for label in CLIP_LABEL_VALUES}
    recorder.env.action_space.seed(seed)
    episode_index = 0
    last_used_index = 0
    with recorder, tqdm(desc="Recording", total=sum(remaining.values()), unit="clip", leave=False, disable=None) as bar:
        while any(remaining.values()) and episode_index < last_used_index + _MAX_UNUSED_EPISODES:
            episode_index += 1
            recorder.reset(derive_seed(seed, SeedStream.RECORD, episode_index))
            getattr(policy, "reset", lambda: None)()
            _run_episode(recorder, policy or (lambda _: recorder.env.action_space.sample()))
            label = _LABEL_BY_OUTCOME[str(recorder.outcome)]
            if remaining[label] and recorder.is_long_enough:
                remaining[label] -= 1
                last_used_index = episode_index
                bar.update()
                yield recorder.create_demonstration(label, 0)


def save_demonstrations(demonstrations: Iterable[Demonstration], directory: Path) -> Counter[str]:
    """Save each of `demonstrations` in `directory` as it arrives, at an unused index. Return the count by label."""
    saved_counts = Counter[str]()
    for clip in demonstrations:
        names = (f"{clip.verdict}/{index:03}.npz" for index in count(saved_counts[clip.verdict]))
        save_demonstration(
            replace(clip, name=next(name for name in names if not (directory / name).exists())), directory
        )
        saved_counts[clip.verdict] += 1
    return saved_counts


def record(
    env_id: str,
    policy: Policy | None,
    out: str | Path,
    *,
    seed: int = 0,
    env: dict[str, Any] | None = None,
    **counts: Any,
) -> Counter[str]:
    """Record episodes of a policy, and add them to a directory of demonstrations.

    A success is labeled good, a death bad and a timeout safe.

    Args:
        env_id: A Gymnasium id, or `module:Id`.
        policy: Maps an observation to an action. Its `reset()`, if any, is called before each episode. None is random.
        out: The directory. No existing clip is overwritten.
        seed: Seeds the episodes and the random actions.
        env: Settings of the `env` group.
        **counts: Settings of the `record` group, such as `good=10`.

    Returns:
        The number of clips that were added, by label.
    """
    settings = EnvSettings.parse({"id": env_id} | (env or {}))
    validate_env(settings)
    demonstrator = getattr(policy, "__name__", "policy" if policy else "random")
    recorder = EpisodeRecorder(settings, RecordSettings.parse(counts), demonstrator)
    return save_demonstrations(record_policy(recorder, policy, seed), Path(out).expanduser())
