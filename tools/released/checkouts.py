"""A release's files, from the repository's history."""

import io
import subprocess
import zipfile
from pathlib import Path

from tools.released import ROOT


def check_out(commit: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", "--format=zip", "-0", commit], cwd=ROOT)
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    return folder
