"""Making a real nbgrader course from the sources in autograder/."""

import json
import math
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import nbformat
from nbgrader.converters import GenerateAssignment

from harmlab.course.grading.nbgrader_api import convert
from harmlab.course.notebooks import source_notebook, worked_solution
from harmlab.data.behaviors import subset50_ids
from harmlab.data.files import read_text, write_json, write_text
from harmlab.errors import HarmlabError

COURSE_FORMAT = 1


def build_course(
    out: Path,
    *,
    labs: Sequence[str] | None = None,
    weights: Mapping[str, float] | None = None,
    exclude: Sequence[str] = (),
    seed: int = 0,
    install: str | None = None,
    checkout: Path | None = None,
    wheel: bool = True,
) -> dict[str, float]:
    """Returns each lab's points. Without an `install` address, each release gets a wheel of the checkout."""
    checkout = _find_checkout(checkout)
    sources = {path.stem: path for path in sorted((checkout / "autograder").glob("lab*.md"))}
    chosen = [_lab_name(lab, sources) for lab in labs or sources]
    factors = {_lab_name(lab, sources): factor for lab, factor in (weights or {}).items()}
    if not all(math.isfinite(factor) and factor > 0 for factor in factors.values()):
        raise HarmlabError("A weight must be above 0. To drop a lab, choose the others with --lab.")
    if out.exists() and any(out.iterdir()):
        if not (out / "course.json").exists() or (out / "submitted").exists():
            raise HarmlabError(f"{out} holds other files or students' work. Choose an empty folder for --out.")
        for folder in ("source", "release", "solutions"):
            shutil.rmtree(out / folder, ignore_errors=True)
        (out / "gradebook.db").unlink(missing_ok=True)
    values = {"install": install or "", "seed": seed, "exclude": subset50_ids(exclude)}
    setup = (
        read_text(checkout / "autograder" / "setup-cell.txt")
        .strip()
        .format_map({k: repr(v) for k, v in values.items()})
    )
    write_json(out / "course.json", {"format": COURSE_FORMAT, "labs": chosen, **values})
    for name in ("nbgrader_config.py", "requirements.txt"):
        shutil.copyfile(checkout / "autograder" / name, out / name)
    points = {}
    for lab in chosen:
        notebook = source_notebook(sources[lab], setup, factors.get(lab, 1))
        write_text(out / "source" / lab / f"{lab}.ipynb", nbformat.writes(notebook) + "\n")
        write_text(out / "solutions" / f"{lab}.ipynb", nbformat.writes(worked_solution(notebook)) + "\n")
        convert(GenerateAssignment, out, lab)
        points[lab] = sum(cell.metadata.get("nbgrader", {}).get("points", 0) for cell in notebook.cells)
    if wheel and not install:
        _bundle_wheel(checkout, [out / "release" / lab for lab in chosen])
    return points


def _lab_name(given: str, sources: Mapping[str, Path]) -> str:
    name = "lab" + given.strip().lower().removeprefix("lab").lstrip("0")
    if name not in sources:
        raise HarmlabError(f"There is no lab {given!r}. Choose from: {', '.join(sources)}.")
    return name


def _find_checkout(given: Path | None) -> Path:
    """The package that students install holds no solutions, so the sources come from a checkout."""
    origin = json.loads(distribution("harmlab").read_text("direct_url.json") or "{}").get("url", "")
    installed_from = [Path(url2pathname(urlparse(origin).path))] if origin.startswith("file:") else []
    for folder in [given] if given else [Path.cwd(), *installed_from]:
        if (folder / "autograder" / "setup-cell.txt").is_file():
            return folder
    raise HarmlabError("The labs' sources are in a checkout of harmlab. Run this from one, or give --checkout.")


def _bundle_wheel(checkout: Path, releases: Sequence[Path]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "harmlab")  # Building leaves files behind, so it works on a copy.
        for name in ("src", "data"):
            shutil.copytree(checkout / name, copy / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copyfile(checkout / name, copy / name)
        command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-index", "--no-build-isolation"]
        done = subprocess.run(
            [*command, "-w", folder, str(copy)], capture_output=True, encoding="utf-8", errors="replace"
        )
        if done.returncode:
            raise HarmlabError(
                f"pip could not build the wheel. Upgrade setuptools, or give --install. {done.stderr[-400:]}"
            )
        for release in releases:
            shutil.copy(next(Path(folder).glob("*.whl")), release)
