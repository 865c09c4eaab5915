"""harmlab course"""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from harmlab.errors import HarmlabError
from harmlab.reporting.terminal import printable

app = typer.Typer(help="Build the nbgrader course, and grade it.", no_args_is_help=True)


@app.callback()
def _needs_nbgrader() -> None:
    if not (find_spec("nbgrader") and find_spec("jupytext")):
        raise HarmlabError('The course commands need nbgrader. In the checkout, run: pip install ".[course]"')


@app.command()
def build(
    out: Annotated[Path, Option(help="The course's folder.")],
    lab: Annotated[list[str] | None, Option(help="A lab's number. Repeat for more. By default all.")] = None,
    weight: Annotated[list[str] | None, Option(help="LAB=FACTOR scales a lab's points, as in 8=2.")] = None,
    exclude: Annotated[list[str] | None, Option(help="A behavior's id, to leave out of every lab.")] = None,
    seed: Annotated[int, Option(help="With a student's id, decides their deployment.")] = 0,
    install: Annotated[str | None, Option(help="A pinned address for pip. By default a wheel is bundled.")] = None,
    checkout: Annotated[Path | None, Option(help="The harmlab checkout that holds autograder/.")] = None,
) -> None:
    """Make source/ and release/ for the chosen labs."""
    from harmlab.course.build import build_course

    try:
        weights = {name: float(factor) for name, factor in (pair.split("=") for pair in weight or ())}
    except ValueError:
        raise HarmlabError("A weight is a lab and a factor. Write it as --weight 8=2.") from None
    built = build_course(
        out, labs=lab, weights=weights, exclude=exclude or (), seed=seed, install=install, checkout=checkout
    )
    for name, points in built.items():
        typer.echo(f"{out / 'release' / name}: {points:g} points")


@app.command()
def grade(
    course: Annotated[Path, Argument(help="The folder that `course build` made.")],
    submissions: Annotated[Path, Argument(help="A folder of notebooks, or a Canvas or Moodle zip.")],
    out: Annotated[Path, Option(help="The folder for marks and feedback.")],
    roster: Annotated[Path | None, Option(help="A table with `id` and `name`, to list who is missing.")] = None,
    time_limit: Annotated[float | None, Option(min=1, help="Seconds for each submission. By default 120.")] = None,
    jobs: Annotated[int, Option(min=1, max=256, help="Submissions to run at once on this machine.")] = 1,
    cluster: Annotated[str | None, Option(help="A Dask scheduler's address, to run them on its workers.")] = None,
) -> None:
    """Grade with nbgrader. Run it again after marking by hand, to export those marks too."""
    from harmlab.course.grading.grade import grade_course

    marks, attention = grade_course(
        course, submissions, out, roster=roster, time_limit=time_limit, jobs=jobs, cluster=cluster
    )
    graded = sum(mark.score is not None for mark in marks)
    typer.echo(printable(f"Graded {graded} of {len(marks)} submissions. Marks and feedback are in {out}."))
    typer.echo(printable(f"{len(attention)} things need a look: {out / 'attention.csv'}"))
