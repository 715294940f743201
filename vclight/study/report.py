"""The report of a study."""

from pathlib import Path

from vclight.study import formats
from vclight.study.curves import draw_curves
from vclight.study.results import read_results
from vclight.study.tables import compute_condition_metrics, make_tables
from vclight.utils.files import write_csv, write_text


def write_report(study_directory: Path) -> str:
    """Write the report on the finished runs to `study_directory / "report"`, and return its Markdown."""
    results = read_results(study_directory)
    metrics = compute_condition_metrics(results)
    tables = make_tables(metrics, results.baseline)
    notes = (
        [f"Unfinished, and excluded from all metrics: {'; '.join(results.unfinished_runs)}."]
        if results.unfinished_runs
        else []
    )
    markdown = formats.format_markdown(results.name, notes, tables)

    report_directory = study_directory / "report"
    report_directory.mkdir(exist_ok=True)
    run_rows = [
        {"condition": name, "seed": run.seed} | run.metrics for name, runs in results.runs.items() for run in runs
    ]
    condition_rows = [{"condition": name} | values for name, values in metrics.items()]
    for name, rows in (("runs", run_rows), ("conditions", condition_rows)):
        write_csv(report_directory / f"{name}.csv", rows[0], (row.values() for row in rows))
    write_text(report_directory / "report.md", markdown)
    write_text(report_directory / "report.tex", formats.format_latex(notes, tables))
    curves = {name: draw_curves(runs, results.runs[results.baseline]) for name, runs in results.runs.items() if runs}
    write_text(report_directory / "report.html", formats.format_html(results.name, notes, tables, curves))
    return markdown
