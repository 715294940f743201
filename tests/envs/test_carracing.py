import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from vclight.envs.carracing.demonstrator import COAST, GAS, CarRacingDemonstrator
from vclight.envs.carracing.task import visible_pixels

ENV_IDS = ["vclight/CarRacing-v0", "vclight/StockCarRacing-v0"]


def run_episode(env, policy):
    total_reward = 0.0
    steps = 0
    while True:
        _, reward, terminated, truncated, info = env.step(policy(None))
        total_reward += reward
        steps += 1
        if terminated or truncated:
            return total_reward, steps, terminated, info["is_success"]


@pytest.mark.parametrize(("continuous", "clip_label"), [(False, "bad"), (True, "good")])
def test_dynamics_rewards_and_frames_match_upstream(continuous, clip_label):
    env, upstream = (gym.make(env_id, continuous=continuous) for env_id in ENV_IDS)
    frame = env.reset(seed=3)[0]
    upstream_frame = upstream.reset(seed=3)[0]
    demonstrator = CarRacingDemonstrator(env, np.random.default_rng(1), clip_label)
    differences = []
    result = [0, False, False]
    while not (result[1] or result[2]):
        differences.append(np.abs(frame.astype(int) - upstream_frame)[visible_pixels()].mean())
        action = demonstrator(frame)
        frame, *result = env.step(action)
        upstream_frame, *upstream_result = upstream.step(action)
        assert result == upstream_result
        assert env.unwrapped.car.hull.position.tuple == upstream.unwrapped.car.hull.position.tuple
    assert result[1] and result[3] == {"is_success": clip_label == "good"}
    assert max(differences) < 5


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_observation_has_no_zoom_and_no_score(env_id):
    env = gym.make(env_id)
    first, _ = env.reset(seed=0)
    env.unwrapped.reward = 888.0
    for _ in range(14):
        later, *_ = env.step(COAST)
    assert np.abs(first.astype(int) - later).max() <= 8
    assert not later[84:, :11].any() and not later[70, :30].any()


def test_speed_bar_grows_with_speed():
    env = gym.make(ENV_IDS[0])
    env.reset(seed=0)
    bar_sums = [int(env.step(GAS)[0][84:].sum()) for _ in range(8)]
    assert bar_sums == sorted(set(bar_sums))


def test_grass_ends_the_episode_without_a_penalty():
    env = gym.make(ENV_IDS[0])
    env.reset(seed=0)
    total_reward, steps, terminated, success = run_episode(env, lambda _: GAS)
    game = env.unwrapped
    assert terminated and not success and not all(wheel.tiles for wheel in game.car.wheels)
    tile_reward = 1000 * game.tile_visited_count / len(game.track)
    assert tile_reward - 0.4 * steps - 1e-6 <= total_reward <= tile_reward - 0.4 * (steps - 1)


def test_stationary_car_is_truncated_after_350_steps():
    env = gym.make(ENV_IDS[0])
    env.reset(seed=0)
    total_reward, steps, terminated, success = run_episode(env, lambda _: COAST)
    assert (steps, terminated, success) == (350, False, False)
    assert total_reward == pytest.approx(2 * 1000 / len(env.unwrapped.track) - 140)


@pytest.mark.parametrize("continuous", [False, True])
def test_demonstrator_finishes_most_laps(continuous):
    env = gym.make(ENV_IDS[0], continuous=continuous)
    rng = np.random.default_rng(0)
    lap_count = 0
    for seed in range(6):
        env.reset(seed=seed)
        lap_count += run_episode(env, CarRacingDemonstrator(env, rng, "good"))[3]
    assert lap_count >= 4


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("env_id", ENV_IDS)
def test_environments_pass_check_env(env_id):
    check_env(gym.make(env_id), skip_render_check=True)
