"""The command that compares groups of people."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import msgaze as mg
from msgaze.cli import options as o

if TYPE_CHECKING:
    from msgaze.report.group_files import Findings

_MOST_ROWS = 40


def groups(
    store: o.Store,
    by: Annotated[
        str, Option(metavar="NAME", help="A column of the observer or scene table, or condition, or repeat.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the tables and figures.")],
    scenes: o.Scenes = None,
    groups: Annotated[
        str | None, Option(metavar="A,B", help="The values to compare, as A less B. Default: all pairs.")
    ] = None,
    over: Annotated[
        str | None,
        Option(metavar="A,B", help="Take these together: task, or scene for maps of aligned scenes."),
    ] = None,
    areas: Annotated[
        Path | None,
        Option(metavar="PATH", help="Also compare the measures of these areas, as `aoi` reads them."),
    ] = None,
    maps: Annotated[bool, Option(help="Test each scene's heat maps, and draw them.")] = True,
    mask: Annotated[bool, Option(help="Leave out the pixels that almost nobody looked near.")] = True,
    permutations: Annotated[
        int | None, Option(min=1, help="Default: 9,999 for measures, and 1,000 for maps.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same p.")] = 0,
    weights: o.Weights = None,
    sigma_px: Annotated[
        float | None, Option(min=0, help="The heat maps' sigma. Default: the study's.")
    ] = None,
    sigma_deg: Annotated[float | None, Option(min=0, help="The same in degrees.")] = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Test whether groups of people, or conditions, differ, and where."""
    from msgaze.cli import running, show
    from msgaze.report.group_files import with_settings, write_groups

    ds = with_settings(o.study(store, scenes), sigma_px, sigma_deg, weights)
    read = areas and mg.read_areas(areas, like=ds if areas.is_dir() else o.study(store, None))
    with running.computing(workers, scheduler):
        found = write_groups(
            ds,
            by,
            out,
            areas=read or None,
            maps=maps,
            groups=o.names(groups),
            over=o.names(over) or (),
            mask=mask,
            permutations=permutations,
            seed=seed,
        )
    for result in found.measures.values():
        show.heading(result, ds)
        columns = ["difference", "low", "high", "effect", "p", "p_holm", "n"]
        pairs = result if "pair" in result.dims else result.expand_dims("pair")
        show.table("Measures, with 95% intervals:", pairs[columns].transpose("metric", ...))
        print()
    if maps:
        _show_clusters(found)
    print(f"The tables{' and figures' * bool(found.maps)} are in {out}")


def _show_clusters(found: "Findings") -> None:
    from msgaze.studies.differences import ALPHA
    from msgaze.writers.typeset import printable

    if found.clusters is None:
        print("No scene has enough people to compare their maps.")
        return
    clusters = found.clusters[found.clusters["p"] <= ALPHA]
    print(
        f"{printable(found.settings)}\n\n{(clusters['cluster'] == 1).sum():,} of {found.maps:,} maps have a cluster "
        f"with p <= {ALPHA:g}. Without any difference, one map in {1 / ALPHA:.0f} would."
    )
    if len(clusters):
        rows = clusters.nsmallest(_MOST_ROWS, "p").sort_index()
        rows = rows.drop(columns=["mass", "peak_t", "peak_effect", "difference", "n"])
        print(
            rows.map(lambda cell: f"{cell:.3g}" if isinstance(cell, float) else printable(cell)).to_string(
                index=False
            )
        )
    print()
