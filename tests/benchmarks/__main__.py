"""`python -m tests.benchmarks [NAME ...]`. Run it on an idle machine."""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

from tests.benchmarks import (
    commands,
    crash_recovery,
    cues,
    equal_work,
    experience,
    external_envs,
    interfaces,
    sb3_wrapper,
    speed,
    video_sources,
)

UPSTREAM_SIDEWALK = speed.UPSTREAM_ENV_IDS["sidewalk"]
BENCHMARKS = {
    "sidewalk-training": partial(speed.benchmark_training, "sidewalk", steps=50_000, sb3_rollout_count=6),
    "sidewalk-environment": partial(speed.benchmark_environment, "sidewalk", steps=2000, upstream_steps=60),
    "sidewalk-command": partial(commands.benchmark_command, "sidewalk", range(100, 110)),
    "sidewalk-transfer": partial(commands.evaluate_on_upstream_env, "sidewalk", UPSTREAM_SIDEWALK),
    "stock-sidewalk-command": partial(
        commands.benchmark_command, "stock", range(100, 105), f"--env.id={UPSTREAM_SIDEWALK}"
    ),
    "carracing-training": partial(speed.benchmark_training, "carracing", steps=20_000, sb3_rollout_count=1),
    "carracing-environment": partial(speed.benchmark_environment, "carracing", steps=400, upstream_steps=20),
    "carracing-command": partial(commands.benchmark_command, "carracing", [100], "--config=carracing"),
    "equal-work": equal_work.run_benchmark,
    "start-up": interfaces.benchmark_startup,
    "scaling": interfaces.benchmark_scaling,
    "run-length": interfaces.benchmark_run_length,
    "long-video": interfaces.benchmark_long_video,
    "kills": crash_recovery.run_benchmark,
    "editing": experience.benchmark_editing,
    "cues": cues.run_benchmark,
    "wrapped": partial(sb3_wrapper.run_benchmark, True),
    "unwrapped": partial(sb3_wrapper.run_benchmark, False),
    **{name: partial(external_envs.run_benchmark, name) for name in external_envs.TASKS},
    **{name: partial(video_sources.run_benchmark, name, "default") for name in video_sources.VIDEO_SOURCES},
    **{
        f"{name}-pretrained": partial(video_sources.run_benchmark, name, "pretrained")
        for name in ("other-textures", "third-person")
    },
    **{scenario: partial(experience.benchmark_scenario, scenario) for scenario in experience.SCENARIOS},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description="sidewalk-transfer needs the runs of sidewalk-command, in the same --out."
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Any of {', '.join(BENCHMARKS)}. The default is all.")
    parser.add_argument("--out", type=Path, help="Directory in which to keep the runs. The default is a temporary one.")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {min(unknown)}")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path.cwd()), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryDirectory() as temporary_directory:
        (output_directory := arguments.out or Path(temporary_directory)).mkdir(parents=True, exist_ok=True)
        os.chdir(output_directory)
        for name in arguments.names or BENCHMARKS:
            print(f"== {name}", flush=True)
            BENCHMARKS[name]()
