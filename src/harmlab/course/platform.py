"""Colab, Kaggle or a laptop: where files last, where a model comes from, and how llama.cpp gets installed."""

import importlib
import os
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from harmlab.errors import HarmlabError
from harmlab.targets.doctor import LLAMA_VERSION, WHEELS, wheel_flavour
from harmlab.targets.models import DEFAULT_MODEL

RUNS = Path("runs")
KAGGLE_INPUT = Path("/kaggle/input")
LASTING = (Path("/content/drive/MyDrive"), Path("/kaggle/working"))


def lasting_folder() -> Path | None:
    """A folder that outlives the session: HARMLAB_KEEP, a mounted Drive, or Kaggle's output."""
    if chosen := os.environ.get("HARMLAB_KEEP"):
        return Path(chosen)
    return next((folder / "harmlab-runs" for folder in LASTING if folder.is_dir()), None)


def local_folder() -> Path:
    """Where runs are written. Kaggle publishes its working folder, so there they go elsewhere."""
    return Path.home() / "runs" if LASTING[1].is_dir() else RUNS


def mount_drive() -> None:
    if "google.colab" in sys.modules and not LASTING[0].is_dir():
        try:
            importlib.import_module("google.colab.drive").mount(str(LASTING[0].parent))
        except Exception:  # Colab raises its own errors when the student declines.
            print("Drive is not mounted, so a run will be lost if this session ends.")


def attached(pattern: str) -> list[Path]:
    """Files in the datasets that are attached to a Kaggle notebook."""
    return sorted(KAGGLE_INPUT.rglob(pattern)) if KAGGLE_INPUT.is_dir() else []


def default_model() -> str:
    return os.environ.get("HARMLAB_MODEL") or next(map(str, attached("*.gguf")), DEFAULT_MODEL)


def pip_install(*arguments: str) -> bool:
    """numpy is held where it is, since moving it under a running Colab breaks the session."""
    command = [sys.executable, "-m", "pip", "install", "--quiet", f"numpy=={version('numpy')}", *arguments]
    done = subprocess.run(command, capture_output=True)
    importlib.invalidate_caches()
    return done.returncode == 0


def install(*packages: str) -> None:
    for package in packages:
        if not find_spec(package):
            print(f"Installing {package}, which can take some minutes.")
            if not pip_install(package):
                raise HarmlabError(f"{package} could not be installed. Check the network, then: pip install {package}")


def install_llama() -> None:
    if find_spec("llama_cpp"):
        return
    flavour, why = wheel_flavour()
    package = f"llama-cpp-python=={LLAMA_VERSION}"
    print(f"Installing llama.cpp's prebuilt {flavour} wheel: {why}.")
    prebuilt = (package, "--only-binary=llama-cpp-python")
    # The wheels of all flavours have the same file name, so a dataset keeps each in a folder of that name.
    folders = {
        wheel.parent for wheel in attached("*.whl") if "llama_cpp" not in wheel.name or wheel.parent.name == flavour
    }
    if folders and pip_install(*prebuilt, "--no-index", *(f"--find-links={folder}" for folder in sorted(folders))):
        return
    if pip_install(*prebuilt, f"--extra-index-url={WHEELS}{flavour}"):
        return
    print("No prebuilt wheel could be had. Compiling llama.cpp for the CPU instead, which takes about ten minutes.")
    if not pip_install(package):
        raise HarmlabError("llama.cpp could not be installed. Check the network, or set LIVE = False.")
