"""The wheel of harmlab that students were given with a lab, which the course keeps in wheels/LAB/."""

import logging
import re
import shutil
import subprocess
import sys
import tempfile
from ast import literal_eval
from pathlib import Path

from nbformat import NotebookNode

from harmlab.errors import HarmlabError

WHEELS = "wheels"
PATTERN = "harmlab-*.whl"
ADDRESS = re.compile(r"""sources = \[\*map\(str, attached\), ('.*?'|".*?"), """)
"""The line of a set-up cell that says where pip gets harmlab. Every release has written it so."""

log = logging.getLogger(__name__)


def find_wheel(course: Path, lab: str, source: NotebookNode) -> Path:
    """A lab that installs from an address has its wheel fetched once, and kept."""
    folder = course / WHEELS / lab
    wheels = sorted(folder.glob(PATTERN)) or sorted((course / "release" / lab).glob(PATTERN))
    if len(wheels) > 1:
        raise HarmlabError(f"{wheels[0].parent} has several wheels. Keep only the one that was handed out with {lab}.")
    if wheels:
        return wheels[0]

    next_step = f"Put the {PATTERN} that students installed into {folder}, and run this again."
    address = _address_in(source)
    if not address:
        raise HarmlabError(f"{lab} is marked on the harmlab that it was handed out with, which is missing. {next_step}")
    log.info("Fetching %s, on which %s is marked.", address, lab)
    try:
        return make_wheel(address, folder)
    except HarmlabError as error:
        raise HarmlabError(f"{lab} is marked on {address}, which could not be fetched. {next_step} {error}") from None


def make_wheel(source: str, folder: Path, *options: str) -> Path:
    """Have pip put a wheel of `source`, an address or a checkout, into the folder."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "pip", "wheel", "--no-deps", *options, "--wheel-dir", scratch, source]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
        wheel = next(Path(scratch).glob(PATTERN), None)
        if done.returncode or not wheel:
            raise HarmlabError(f"pip made no wheel of harmlab: {done.stderr.strip()[-400:]}")
        folder.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(wheel, folder))


def keep_released_wheels(course: Path) -> None:
    """A wheel that is only in a release would be lost when nbgrader generates that release again."""
    for wheel in course.glob(f"release/*/{PATTERN}"):
        folder = course / WHEELS / wheel.parent.name
        if not any(folder.glob(PATTERN)):
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(wheel, folder)


def _address_in(notebook: NotebookNode) -> str:
    for cell in notebook.cells:
        if line := ADDRESS.search(cell.source):
            return literal_eval(line[1])
    return ""
