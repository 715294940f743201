"""The final message of a command: its results and the location of its files."""

from collections.abc import Iterator
from typing import Any

from vclight.agent.episode_log import ROLLING_EPISODE_COUNT, SOLVED_SUCCESS_COUNT
from vclight.agent.evaluation import format_evaluation
from vclight.pipeline.result import VIDEO_FILENAME, Result

_MAX_LISTED_CLIPS = 8
_ADVICE_BY_MIN_RANKING_ACCURACY = {
    0.95: "it separates the labels.",
    0.75: "it often confuses the labels. Add clips, or correct the labels.",
    0.0: "do not rely on it. Check the labels, and that the last frames of each clip show its outcome.",
}


def format_result(result: Result) -> str:
    """Describe each stage in the summary of `result`, a sentence or two on each line."""
    summary = result.summary
    lines: list[str] = []
    if "demonstrations" in summary:
        lines += _format_fit(summary)
    if "env_steps" in summary:
        lines += [*_format_training(summary), *_format_adaptation(summary)]
    if "eval" in summary:
        lines.append(format_evaluation(summary["eval"]))
        if (video_path := result.output_directory / VIDEO_FILENAME).exists():
            lines.append(f"Video: {video_path}")
    lines.append(f"Files: {result.output_directory}")
    if result.wandb_location:
        lines.append(f"W&B: {result.wandb_location}")
    return "\n".join(lines)


def _format_fit(summary: dict[str, Any]) -> Iterator[str]:
    accuracy = summary["validation_accuracy"]
    validation = "there are too few to hold any out" if accuracy is None else f"held-out accuracy is {accuracy:.1%}"
    yield f"Fitted a SMANN on {summary['demonstrations']} clips; {validation}."
    if (ranking_accuracy := summary["ranked_rightly"]) is not None:
        advice = next(text for minimum, text in _ADVICE_BY_MIN_RANKING_ACCURACY.items() if ranking_accuracy >= minimum)
        yield f"It ranks {ranking_accuracy:.0%} of the pairs of held-out clips correctly: {advice}"
    if suspects := summary["suspects"]:
        names = ", ".join(suspects[:_MAX_LISTED_CLIPS])
        if len(suspects) > _MAX_LISTED_CLIPS:
            names += f", and {len(suspects) - _MAX_LISTED_CLIPS} more in summary.json"
        yield f"These clips end like clips with another label, so check their labels: {names}."


def _format_training(summary: dict[str, Any]) -> Iterator[str]:
    yield "Trained for {env_steps:,} steps in {seconds:.1f} s, with {deaths} deaths.".format_map(summary)
    if summary["solved_at_steps"] is None:
        yield (f"Not solved: the last {ROLLING_EPISODE_COUNT} episodes never had {SOLVED_SUCCESS_COUNT} successes.")
    else:
        yield (
            f"Solved after {summary['solved_at_steps']:,} steps, {summary['solved_at_seconds']:.1f} s "
            f"and {summary['deaths_before_solved']} deaths."
        )


def _format_adaptation(summary: dict[str, Any]) -> Iterator[str]:
    if summary.get("distrusted"):
        names = ", ".join(f"{name} (trust {summary['trust'][name]:.2f})" for name in summary["distrusted"])
        yield f"These demonstrators labeled clips like the agent's deaths as good or safe, and are distrusted: {names}."
    if error := summary.get("refit_error"):
        yield f"Experience contradicted some clips, but the refit failed, so the SMANN still uses them: {error}"
    if relabeled := summary.get("absolved"):
        yield f"The agent survived what {len(relabeled)} bad clips show, so they were relabeled. See summary.json."
    if reset_count := summary.get("policy_resets"):
        yield f"Each refit of the SMANN reset the warm-started policy: {reset_count} in total."
    if summary.get("fear_misleads"):
        yield (
            "Fear did not predict the agent's deaths, so the vicarious reward was disabled. "
            "Record the danger from closer, or raise --model.frame_size."
        )
