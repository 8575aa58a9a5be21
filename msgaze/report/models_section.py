"""The report's section on models."""

from msgaze.core.errors import InputError
from msgaze.plots import failures
from msgaze.report.analyses import Analyses
from msgaze.report.content import Section, Unsupported
from msgaze.report.sections import aspect
from msgaze.stats.ranking import rank_models, worst_scenes
from msgaze.studies.describe import settings_text
from msgaze.writers.tables import to_table
from msgaze.writers.typeset import cells


def models(section: Section, study: Analyses) -> None:
    study.need("heatmap")
    if not study.models:
        raise Unsupported("the store has neither images nor fixations, and no maps were given.")
    try:
        scores, missed = study.evaluation()
    except InputError as reason:
        section.say(f"The maps are scored as they are, so SIM and KL mostly measure their contrast. {reason}")
        caption = (
            "Models against all observers, on the scenes that each has a map for and did not learn from."
        )
        section.means(caption, "models", study.raw_scores().transpose("task", "model", ...))
        return
    section.say(
        "Each model is calibrated to a density on other scenes, and each metric gets the map that it rewards. IG is in "
        "bits per fixation over a uniform map; lower is better for KL. The gold standard predicts each observer from "
        "the others, and a model can beat it. The gain explained runs from 0 at the centre bias to 1 at the gold "
        "standard. p_next tests IG against the next row of the task, with Holm's correction for all pairs."
    )
    table = rank_models(scores)
    shown = cells(to_table(table), "\n{}").drop(columns="rank")
    shown = shown.drop(columns="task") if table.sizes.get("task") == 1 else shown
    others = [name for name in map(str, scores) if name != "ig"]
    caption = "Models on the scenes that all have a map for and did not learn from, with 95% intervals."
    section.table(caption, shown.drop(columns=others), models=table, models_per_scene=scores)
    labels = [name for name in shown if name in table.dims]
    section.table("The same models by the other metrics.", shown[labels + others])
    section.say(f"Settings: {settings_text(scores.attrs)}.")
    worst = worst_scenes(scores, 3)
    if not worst.sizes["model"]:
        return
    caption = (
        f"Each model's worst scenes, by the bits per fixation that it lacks of the {worst.attrs['below']}."
    )
    section.table(caption, cells(to_table(worst).dropna()), worst_scenes=worst)
    if missed:
        rows = -(-worst.sizes["model"] // failures.COLUMNS)
        caption = (
            "The gain that each misses on its worst scene. People looked more than it expects at red places."
        )
        height = rows * (2.6 * min(aspect(study.ds), 1.5) + 0.7)
        with section.figure(caption, height, failures.COLUMNS, rows, photo=True) as axes:
            failures.worst_of_each(study.ds, worst, missed, axes)
