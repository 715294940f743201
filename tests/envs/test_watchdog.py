import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from vclight import VclightError, make_batched_env, rl

pytestmark = pytest.mark.filterwarnings("ignore:The observation has no")

ENV_ID = "tests.support.hanging_env:Hanging-v0"
STEP_FOREVER = f"""
import numpy as np
from vclight.envs.factory import get_env_info
from vclight.envs.settings import EnvSettings
from vclight.envs.worker_pool import EnvWorkerPool

settings = EnvSettings(id={ENV_ID!r}, workers=2)
pool = EnvWorkerPool(settings, get_env_info(settings).layout, False, 2)
pool.reset(np.ones(2, bool), np.zeros(2, object))
pool.step(np.zeros(2, int))
"""


def wait_until(predicate, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"The condition was not met within {timeout} s."
        time.sleep(0.05)
    return result


def wait_for_hung_worker():
    return psutil.Process(int(wait_until(lambda: next(Path().glob("*.hung"), None)).stem))


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_hung_worker_is_killed_after_the_timeout():
    with closing(make_batched_env(ENV_ID, 2, workers=2)) as env:
        (worker,) = env._worker_pool._workers
        worker._timeout = 0.5  # Only now, because a process can take longer than this to start.
        with pytest.raises(VclightError, match=r"env\.timeout=0\.5"):
            env.rollout(1)
        wait_until(lambda: not worker.process.is_alive())


def test_stall_in_the_main_process_is_reported_once(capsys):
    with closing(make_batched_env(ENV_ID, 1, timeout=0.1, kwargs={"main_process_seconds": 1})) as env:
        assert env.rollout(1).numel() == 1
    assert capsys.readouterr().err.count("has not returned for env.timeout=0.1 s") == 1


def test_worker_closes_its_environments():
    with closing(make_batched_env(ENV_ID, 2, workers=2)) as env:
        worker_id = env._worker_pool._workers[0].process.pid
    assert Path(f"{worker_id}.closed").exists()


def test_hung_worker_exits_when_its_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", STEP_FOREVER]) as parent:
        try:
            worker = wait_for_hung_worker()
        finally:
            parent.kill()
    wait_until(lambda: has_exited(worker), timeout=10)


def test_one_sigterm_stops_a_run_with_a_hung_worker(monkeypatch):
    monkeypatch.setattr("vclight.runs.resume_checkpoint.SIGNAL_GRACE_SECONDS", 0.2)
    monkeypatch.setattr("vclight.envs.worker_pool._CLOSE_TIMEOUT_SECONDS", 0.2)
    workers = []

    def send_sigterm():
        workers.append(wait_for_hung_worker())
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=send_sigterm, daemon=True).start()
    with pytest.raises(SystemExit) as stop:
        rl.main(["ppo", f"--env.id={ENV_ID}", "--env.workers=2", "--reward.rule=none", "--ppo.eval_episodes=0"])
    assert stop.value.code == 128 + signal.SIGTERM
    wait_until(lambda: has_exited(workers[0]), timeout=10)
