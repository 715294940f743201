import pytest

from tests.support.cue_experiments import (
    ConditioningSubject,
    measure_blocking,
    measure_fear_gain,
    measure_higher_order_conditioning,
)

TWELVE_FEARED_STEPS = ". " + "R " * 12


def measure_extinction(subject, **options):
    return measure_fear_gain(subject, "R", TWELVE_FEARED_STEPS, is_death=False, episode_count=8, **options)


def test_redundant_cue_is_blocked(smann):
    blocked, control = measure_blocking(smann)
    assert control > 0.1 and blocked <= control / 5


def test_only_a_cue_that_precedes_a_feared_state_gains_fear(smann):
    paired, unpaired = measure_higher_order_conditioning(smann)
    assert paired > 0.1 and unpaired < paired / 3


def test_extinction_lowers_fear_that_is_survived_for_extinction_steps(smann):
    assert measure_extinction(ConditioningSubject(smann)) < -0.6
    assert measure_extinction(ConditioningSubject(smann, extinction_steps=13)) > -0.05


def test_extinction_spares_fear_that_is_avoided_or_unexplored_or_confirmed_by_a_death(smann):
    assert measure_fear_gain(ConditioningSubject(smann), "R", ". R R . . .", is_death=False, episode_count=30) > -0.05
    assert measure_extinction(ConditioningSubject(smann), actions=[0]) > -0.05
    subject = ConditioningSubject(smann)
    subject.run_episodes(". R R R", is_death=True)
    assert measure_extinction(subject) > -0.05


@pytest.mark.parametrize(("is_success", "min_decrease", "max_decrease"), [(False, 0.05, 1), (True, 0, 0.03)])
def test_stall_lowers_hope_unless_the_last_episode_succeeded(smann, is_success, min_decrease, max_decrease):
    subject = ConditioningSubject(smann)
    frames = subject.render_frames("AAA")
    initial_hope = subject.smann.score(frames).hope[-1]
    subject.run_episodes("A " * 40, is_death=False, episode_count=8, is_success=is_success)
    assert min_decrease <= initial_hope - subject.smann.score(frames).hope[-1] <= max_decrease


def test_death_in_a_rewarded_episode_adds_no_fear(smann):
    subject = ConditioningSubject(smann)
    gain = measure_fear_gain(subject, "A", ". . A", is_death=True, episode_count=10, is_rewarded=True)
    assert gain == pytest.approx(0, abs=0.01)


def test_death_adds_fear_to_the_copy_and_not_to_the_frozen_smann(smann):
    subject = ConditioningSubject(smann)
    subject.run_episodes("A A A A", is_death=True)
    assert subject.measure_fear("A") > 0.5 and not len(smann.network.residual_memory.keys)
