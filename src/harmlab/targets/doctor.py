"""What this machine can run, and the next step where it cannot."""

import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import version
from importlib.util import find_spec

import joblib

from harmlab.data.files import cache_dir
from harmlab.data.sources import texts_are_cached
from harmlab.errors import HarmlabError
from harmlab.targets.models import DEFAULT_MODEL, KNOWN

LLAMA_VERSION = "0.3.36"
WHEELS = "https://abetlen.github.io/llama-cpp-python/whl/"
REINSTALL = "--force-reinstall --no-deps"


def nvidia_gpu() -> tuple[str, float, int] | None:
    """The first GPU's name, compute capability and driver version, as the driver tells them."""
    query = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, encoding="utf-8", check=True, timeout=20).stdout
        name, capability, driver = answer.splitlines()[0].split(", ")
        return name, float(capability), int(driver.split(".")[0])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        return None


def wheel_flavour() -> tuple[str, str]:
    """Which of llama-cpp-python's prebuilt wheels suits this machine, and why."""
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return "metal", "this is an Apple silicon Mac"
    if not (gpu := nvidia_gpu()):
        return "cpu", "no NVIDIA driver answers"
    name, capability, driver = gpu
    if capability < 6.0:
        return "cpu", f"the CUDA wheels are not built for the {name}"
    if driver < 550:
        return "cpu", f"the driver, version {driver}, is older than the CUDA wheels need"
    return "cu124", f"there is a {name}"


def install_line() -> str:
    flavour, _ = wheel_flavour()
    return f"pip install llama-cpp-python=={LLAMA_VERSION} --prefer-binary --extra-index-url {WHEELS}{flavour}"


def require_gpu() -> None:
    from harmlab.targets.llamacpp.library import llama

    if not llama.llama_supports_gpu_offload():
        flavour, why = wheel_flavour()
        step = "Runs will use the CPU." if flavour == "cpu" else f"Run: {install_line()} {REINSTALL}"
        raise HarmlabError(f"llama.cpp sees no GPU, and {why}. {step}")


def examine() -> Iterator[tuple[str, str]]:
    """Pairs of a topic and what was found. The last is the next step."""
    yield (
        "harmlab",
        f"{version('harmlab')} on Python {sys.version.split()[0]}, {platform.system()} {platform.machine()}",
    )
    yield "cores", f"{joblib.cpu_count()} usable"
    cache = cache_dir("")
    yield "cache", f"{cache}, {shutil.disk_usage(cache).free / 1e9:.0f} GB free"
    flavour, why = wheel_flavour()
    step = "harmlab run --out runs/first"
    try:
        from harmlab.targets.llamacpp.library import llama

        offloads = llama.llama_supports_gpu_offload()
        yield (
            "llama.cpp",
            f"llama-cpp-python {llama.__version__}; {llama.llama_print_system_info().decode().strip(' |')}",
        )
        yield (
            "GPU",
            "llama.cpp sees a GPU" if offloads else f"llama.cpp sees no GPU and will use the CPU ({why})",
        )
        if flavour != "cpu" and not offloads:
            step = f"{install_line()} {REINSTALL}"
    except HarmlabError:
        yield "llama.cpp", "not installed or not loadable; servers and finished runs work without it"
        yield "GPU", f"the {flavour} wheel suits this machine: {why}"
        step = install_line()
    lacking = 'not installed; converting a model and `harden` need it: pip install ".[convert]"'
    yield "torch", "installed" if find_spec("torch") else lacking
    yield "behaviors", "cached" if texts_are_cached() else "fetched at first use"
    yield DEFAULT_MODEL, "cached" if KNOWN[DEFAULT_MODEL].path.exists() else "fetched at first use"
    for program in ("ollama", "node", "promptfoo"):
        yield program, shutil.which(program) or "not on PATH (optional)"
    yield "next", step
