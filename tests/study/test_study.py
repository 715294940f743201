import csv
import html
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from filelock import FileLock
from hypothesis import example, given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from vclight import VclightError
from vclight.agent.settings import PPOSettings
from vclight.config.base import flatten_dict
from vclight.runs.directory import is_run_complete
from vclight.settings import RunSettings
from vclight.study import identity
from vclight.study.__main__ import main
from vclight.study.executors import run_slurm_jobs
from vclight.study.jobs import create_jobs
from vclight.study.plan import list_studies, read_plan

SPECIAL_CHARACTER_NAME = r"=1+1 <script>a|b</script> $x_1$ 50% \input{x} [a](b)"
STUDY = f"""
seeds: [1, 2]
settings:
  demos: clips
  env.id: tests.support.toy_envs:ClipPlayback-v0
  env.success: survived
  model: {{frame_size: 16, steps: 3}}
  ppo: {{total_steps: 2048, eval_episodes: 0}}
conditions:
  Plain: {{reward.rule: none}}
  0.6: {{reward.rule: gated}}
  '{SPECIAL_CHARACTER_NAME}': {{reward.alpha: 2}}
"""


@pytest.fixture
def study(demos_directory):
    Path("study.yaml").write_text(STUDY)
    return "study.yaml"


def read_csv(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_killed_study_resumes_to_the_same_report_and_repeats_no_finished_run(study):
    main(["run", study, "--out=expected"])
    assert [len(list(Path("expected").glob(f"{kind}/*/*/summary.json"))) for kind in ("fits", "runs")] == [2, 6]
    assert len({path.read_bytes() for path in Path("expected").glob("runs/*/*/smann.pt")}) == 2

    process = subprocess.Popen(
        [sys.executable, "-m", "vclight.study", "run", study, "--out=killed"], start_new_session=True
    )
    while len(summaries := list(Path("killed").glob("runs/*/*/summary.json"))) < 2:
        assert process.poll() is None
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    modification_times = [path.stat().st_mtime_ns for path in summaries]
    main(["report", "killed"])
    assert "Unfinished" in Path("killed/report/report.md").read_text()
    main(["run", study, "--out=killed", "--workers=1"])
    assert modification_times == [path.stat().st_mtime_ns for path in summaries]
    for name in ("runs.csv", "conditions.csv", "report.md", "report.tex"):
        assert Path("killed/report", name).read_bytes() == Path("expected/report", name).read_bytes()

    first_run = read_csv("expected/report/runs.csv")[0]
    final_episodes = read_csv(next(Path("expected").glob("runs/plain-*/seed-1/episodes.csv")))[-200:]
    assert float(first_run["length"]) == pytest.approx(sum(int(row["length"]) for row in final_episodes) / 200)
    assert float(first_run["death"]) == [row["outcome"] for row in final_episodes].count("death") / 200
    assert [row["condition"] for row in read_csv("expected/report/conditions.csv")] == [
        "Plain",
        "0.6",
        f"'{SPECIAL_CHARACTER_NAME}",
    ]
    page, latex, markdown = (Path(f"expected/report/report.{kind}").read_text() for kind in ("html", "tex", "md"))
    assert (
        html.escape(SPECIAL_CHARACTER_NAME) in page
        and "<script" not in page
        and page.count('src="data:') == page.count("src=") == 3
    )
    assert r"\$x\_1\$ 50\% \textbackslash{}input\{x\}" in latex
    assert r"\<script\>a\|b\</script\> \$x\_1\$ 50% \\input{x} [a\](b)" in markdown


def test_failed_run_is_reported_and_stops_no_other(capsys):
    Path("study.yaml").write_text("""
seeds: [1]
settings:
  env.id: tests.support.toy_envs:ColorBandit-v0
  reward.rule: none
  ppo: {total_steps: 512, eval_episodes: 0}
conditions: {Broken: {env.kwargs.reward: 1.0e+38, reward.scale_extrinsic: false}, Fine: }
""")
    with pytest.raises(SystemExit):
        main(["run", "study.yaml", "--out=out"])
    output = capsys.readouterr()
    assert "Broken, seed 1, failed. Error: The loss is no longer finite" in output.out and "1 of the runs" in output.err
    assert [row["runs"] for row in read_csv("out/report/conditions.csv")] == ["0", "1"]


def test_submitit_runs_the_same_jobs(study):
    jobs = create_jobs(read_plan(study), Path("out"))[2::2]
    assert [failure for _, failure in run_slurm_jobs(jobs, Path("out"), {}, cluster="local")] == [None, None]
    assert all(is_run_complete(job.run_directory) for job in jobs)
    assert len({json.loads((job.run_directory / "summary.json").read_text())["inputs"]["smann"] for job in jobs}) == 1


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("seeds:", "seed:", "Unknown key seed. Did you mean seeds?"),
        ("[1, 2]", "[1, 1]", "seeds: a seed is repeated"),
        ("[1, 2]", "[1, two]", "seeds.1 cannot be 'two'"),
        ("[1, 2]", "[1]\nbaseline: Plane", "Did you mean Plain?"),
        ("reward.rule: gated", "reward.rul: gated", "conditions.0.6: There is no setting reward.rul"),
        ("reward.rule: gated", "reward.threshold: 0.5", "conditions.0.6: reward.threshold has no effect"),
        ("reward.rule: gated", "seed: 3", "The study sets seed"),
        ("reward.rule: gated", "env.id: Nowhere-v0", "conditions.0.6: There is no environment"),
        ("reward.rule: gated", "demos: missing", "conditions.0.6: missing is not a directory"),
        ("{reward.rule: gated}", "gated", "conditions.0.6 cannot be 'gated'"),
        ("steps: 3", "steps: 0", "settings: model.steps"),
        ("0.6:", "Plain:", "duplicate key"),
    ],
)
def test_invalid_study_is_rejected_before_any_run(study, get_cli_error, old, new, expected):
    Path(study).write_text(STUDY.replace(old, new))
    assert expected in get_cli_error(main, "run", study)


def test_study_has_a_flag_for_every_setting_that_it_does_not_set_itself(capsys):
    with pytest.raises(SystemExit):
        main(["run", "--help"])
    flags = set(re.findall(r"--([\w.]+)", capsys.readouterr().out))
    assert RunSettings.get_fields().keys() - flags == {"seed", "resume"}  # --out is the study's directory.


@pytest.mark.parametrize("name", list_studies())
def test_built_in_studies_use_held_out_seeds_and_distinct_conditions(name):
    plan = read_plan(name)
    assert plan.seeds[:5] == [100, 101, 102, 103, 104]
    assert len({str(condition.settings) for condition in plan.conditions}) == len(plan.conditions)


def test_condition_that_trains_on_clips_shares_no_fit():
    assert {job.fit_directory for job in create_jobs(read_plan("single-life"), Path("out"))} == {None}


def read_single_condition(shared_values, condition_values, flags=None):
    contents = {"seeds": [1], "settings": shared_values, "conditions": {"only": condition_values}}
    YAML().dump(contents, Path("mine.yaml"))
    (condition,) = read_plan("mine.yaml", flags).conditions
    return condition.settings.to_flat_dict()


def test_any_valid_study_resolves_flags_over_conditions_over_shared_settings():
    valid_values = st.fixed_dictionaries(
        {}, optional={"reward.alpha": st.floats(0.1, 9), "ppo.epochs": st.integers(1, 9), "model.mirror": st.booleans()}
    )
    defaults = read_single_condition(None, None)

    @given(valid_values, valid_values, valid_values)
    def check_property(shared_values, condition_values, flags):
        expected = defaults | shared_values | condition_values | flags
        assert read_single_condition(shared_values, condition_values, flags) == expected

    check_property()


def test_arbitrary_study_is_planned_or_rejected_with_its_key():
    words = st.sampled_from(["config", "reward", "rule", "reward.rule", "none", "ppo.envs", "seed", "demos", "env", ""])
    values = st.recursive(
        st.none() | st.integers(-1, 64) | words, lambda inner: st.lists(inner) | st.dictionaries(words, inner)
    )
    results = set()

    @given(st.dictionaries(words, values, min_size=1, max_size=2), st.sampled_from(["settings", "conditions.only"]))
    @example({"reward": {"rule": "none"}}, "settings")
    def check_property(entries, key):
        try:
            settings = read_single_condition(*((entries, None) if key == "settings" else (None, entries)))
        except VclightError as error:
            assert str(error).startswith(f"mine.yaml: {key}")
            results.add("rejected")
        else:
            assert flatten_dict(entries).keys() <= settings.keys() - {"seed"}
            results.add("accepted")

    check_property()
    assert results == {"accepted", "rejected"}


def get_run_directories(study):
    return [job.run_directory for job in create_jobs(read_plan(study), Path("out"))[::2]]


def test_run_identity_follows_the_content_of_its_inputs_and_not_their_path(study, demos_directory):
    original = get_run_directories(study)
    demos_directory = demos_directory.rename("moved")
    (demos_directory / ".DS_Store").write_text("viewed")
    Path(study).write_text(STUDY.replace("demos: clips", "demos: moved\n  env.workers: 2\n  reward.alpha: 1"))
    assert get_run_directories(study) == original

    jobs = create_jobs(read_plan(study), Path("out"))
    (demos_directory / "labels.csv").write_text("path,trust\nbad/private-0.npz,0.5\n")
    assert [old == new for old, new in zip(original, get_run_directories(study), strict=True)] == [True, False, False]
    assert create_jobs(read_plan(study), Path("out"))[2].fit_directory != jobs[2].fit_directory
    with pytest.raises(VclightError, match="changed since the study started"):
        jobs[2]()


def test_run_identity_follows_defaults_custom_code_and_the_method_version(smann, monkeypatch):
    def hash_run(**updates):
        settings = RunSettings.parse({"smann": "fit", "reward.rule": "custom_rule:Rule", "env.kwargs.file": "arm.xml"})
        return identity.RunHasher().hash_run(settings.model_copy(update=updates))

    monkeypatch.syspath_prepend(Path.cwd())
    paths = [smann.save("fit"), Path("custom_rule.py"), Path("arm.xml")]
    for path in paths:
        path.touch()
    hashes = [hash_run(), hash_run(ppo=PPOSettings.model_construct(set(), epochs=99))]
    for path in paths:
        path.write_text("changed")
        hashes.append(hash_run())
    monkeypatch.setattr(identity, "METHOD_VERSION", identity.METHOD_VERSION + 1)
    assert len({*hashes, hash_run()}) == 6


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_signal_to_a_study_stops_its_runs(signal_number):
    Path("study.yaml").write_text("{seeds: [1], conditions: {Plain: {reward.rule: none, ppo.total_steps: 10000000}}}")
    process = subprocess.Popen([sys.executable, "-m", "vclight.study", "run", "study.yaml", "--out=out"])
    while not (logs := list(Path("out").glob("runs/*/*/episodes.csv"))):
        assert process.poll() is None
        time.sleep(0.05)
    children = psutil.Process(process.pid).children(recursive=True)
    try:
        process.send_signal(signal_number)
        assert process.wait(60) == (143 if signal_number == signal.SIGTERM else -signal_number)
        # A run holds its lock for as long as it trains. After SIGTERM, the study has waited for it.
        FileLock(logs[0].with_name(".lock"), timeout=0 if signal_number == signal.SIGTERM else 60).acquire()
    finally:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
