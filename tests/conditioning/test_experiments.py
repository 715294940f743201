from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from vclight import VclightError
from vclight.conditioning.__main__ import main
from vclight.conditioning.experiment import list_experiments, read_experiment
from vclight.conditioning.results import run_experiment
from vclight.conditioning.td_learning import apply_rescorla_wagner_update, apply_td_update


def compute_curves(name):
    experiment = read_experiment(name)
    results = run_experiment(experiment)
    return {group: dict(zip(experiment.measures, result.values.T, strict=True)) for group, result in results.items()}


def test_rescorla_wagner_is_a_gradient_step_on_squared_error():
    weights = torch.tensor([0.2, -0.4, 0.7], requires_grad=True)
    cues = torch.tensor([1.0, 0.5, 0.0])
    ((2 - cues @ weights) ** 2 / 2).backward()
    expected = (weights - 0.3 * weights.grad).detach().numpy()
    assert apply_rescorla_wagner_update(weights.detach().numpy(), cues.numpy(), 2, 0.3) == pytest.approx(expected)


def test_td_update_equals_the_sum_of_errors_times_eligibility_traces():
    rng = np.random.default_rng(0)
    weights = rng.normal(size=3)
    cues = rng.random((6, 3))
    trace = np.zeros(3)
    expected = weights.copy()
    for step, features in enumerate(cues):
        trace = 0.9 * 0.5 * trace + features
        expected += 0.1 * ((2 if step == 5 else 0.9 * cues[step + 1] @ weights) - features @ weights) * trace
    assert apply_td_update(weights, cues, 2, 0.1, 0.9, 0.5) == pytest.approx(expected)


def test_blocking_gives_the_textbook_values(capsys):
    main(["blocking", "--out=out"])
    output = capsys.readouterr().out
    assert [line.split()[3] for line in output.splitlines()[4:9]] == ["0.300", "0.510", "0.657", "0.760", "0.832"]
    assert Path("out/figure.png").stat().st_size and len(Path("out/trials.csv").read_text().splitlines()) == 19
    curves = compute_curves("blocking")
    assert curves["control"]["light"][-1] == pytest.approx(0.487, abs=5e-4)
    assert curves["blocked"]["light"][-1] == pytest.approx(0.7**10 * 0.4872)


def test_acquisition_and_extinction_are_geometric():
    assert compute_curves("acquisition")["paired"]["tone"] == pytest.approx(1 - 0.7 ** np.arange(1, 16))
    assert compute_curves("extinction")["extinguished"]["tone"][-1] == pytest.approx((1 - 0.7**10) * 0.7**10)


def test_second_order_weight_rises_and_falls_only_with_td():
    curves = compute_curves("higher-order")
    square = curves["TD"]["square"]
    assert square.max() > 0.25 > 5 * square[-1] and 21 < square.argmax() < 30
    assert curves["Rescorla-Wagner"]["square"].max() == 0


def test_gap_scales_the_weight_by_the_trace_decay():
    final_weights = [group["tone"][-1] for group in compute_curves("trace").values()]
    assert final_weights == pytest.approx([(1 - 0.7**20) * 0.81**gap for gap in (0, 1, 2, 4, 8)])


def test_conditioned_reinforcer_raises_the_action_probability():
    curves = compute_curves("conditioned-reinforcement")
    assert curves["paired"]["box.lever"][-1] > 0.75 and curves["unpaired"]["box.lever"][-1] == 0.5


def test_value_decays_with_the_distance_from_the_goal():
    final_weights = [curve[-1] for curve in compute_curves("goal-gradient")["fed"].values()]
    assert final_weights == pytest.approx([0.8**distance for distance in (4, 3, 2, 1, 0)], abs=0.03)


def test_latent_learning_shortens_the_trial_after_the_first_reward():
    curves = {group: measures["steps"] for group, measures in compute_curves("latent-learning").items()}
    assert curves["fed from trial 11"][11] < 6 < 9 < min(curves["always fed"][1], curves["never fed"][10:].mean())


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("blocking", "repeat: 10", "repaet: 10", "Unknown key groups.blocked.phases.0.repaet. Did you mean repeat?"),
        ("blocking", "outcome: 1", "outcome: puff", "groups.blocked.phases.0.trials.0.outcome cannot be 'puff'"),
        ("blocking", "cues: tone,", "cues: Tone,", "Tone and tone differ only in case"),
        ("blocking", "cues: tone,", "cues: 'tone, light',", "'tone, light' is read as one cue"),
        ("blocking", "cues: tone,", "start: tone,", "groups.blocked.phases.0.trials.0: with this model"),
        ("blocking", "repeat: 10", "repeat: 10000000000", "exceed the limit of 2,000,000"),
        ("goal-gradient", "{goal: 1}", "{gaol: 1}", "no state gaol. Did you mean goal?"),
        ("goal-gradient", "show: [start", "show: [strat", "show: there is no measure strat"),
    ],
)
def test_invalid_experiment_is_rejected_with_its_key(get_cli_error, name, old, new, message):
    Path("mine.yaml").write_text(list_experiments()[name].read_text().replace(old, new, 1))
    assert message in get_cli_error(main, "mine.yaml")


def run_single_trial(model, trial):
    """Return each measure after one trial, from zero weights, with rate=0.3, discount=0.9 and trace_decay=0.5."""
    maze = {"a": {"go": "b"}} if model in ("actor_critic", "map") else {}
    groups = {"one": {"phases": [{"name": "only", "trials": trial}]}}
    YAML().dump({"model": model, "maze": maze, "groups": groups}, Path("mine.yaml"))
    return {measure: value for measure, (value,) in compute_curves("mine.yaml")["one"].items()}


def test_any_valid_trial_gives_the_closed_form_weights():
    compounds = st.lists(st.sampled_from(["tone", "light", "0.5"]), unique=True)

    @given(st.lists(compounds, min_size=1, max_size=5), st.integers(-3, 3))
    def check_property(cues_by_step, reward):
        trial = {"cues": [" + ".join(cues) or "gap" for cues in cues_by_step], "outcome": reward}
        traces = Counter()
        for steps_to_end, cues in enumerate(reversed(cues_by_step)):
            traces.update(dict.fromkeys(cues, (0.9 * 0.5) ** steps_to_end))
        update = 0.3 * reward
        assert run_single_trial("rescorla_wagner", trial) == pytest.approx(dict.fromkeys(traces, update))
        assert run_single_trial("td", trial) == pytest.approx({cue: update * trace for cue, trace in traces.items()})
        maze_trial = {"start": "a", "food": {"b": reward}}
        assert run_single_trial("actor_critic", maze_trial) == pytest.approx({"a": 0.9 * 0.5 * update, "b": update})
        assert run_single_trial("map", maze_trial) == pytest.approx({"a": max(0.9 * 0.3 * update, 0), "b": update})

    check_property()


def test_arbitrary_trial_runs_or_is_rejected_with_its_key():
    words = st.sampled_from(["cues", "start", "food", "outcome", "repeat", "a", "a + b", "gap", "td", "map", ""])
    values = st.recursive(
        st.none() | st.integers(-1, 3) | words,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner),
    )
    results = set()

    @given(st.dictionaries(words, values, max_size=2), st.sampled_from(["td", "rescorla_wagner", "map"]))
    @example({"cues": "a + b"}, "td")
    def check_property(trial, model):
        try:
            run_single_trial(model, trial)
        except VclightError as error:
            assert str(error).startswith("mine.yaml: ") and "groups.one.phases.0.trials.0" in str(error)
            results.add("rejected")
        else:
            assert trial.keys() <= ({"start", "food"} if model == "map" else {"cues", "outcome"})
            results.add("accepted")

    check_property()
    assert results == {"accepted", "rejected"}
