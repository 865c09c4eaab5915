"""The command that a student's kernel starts under: bubblewrap where it works, and else as much as can be had."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import harmlab
from harmlab.data.files import bundled

SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/fonts", "/etc/ld.so.cache", "/etc/passwd")
NO_NETWORK = ("unshare", "--map-root-user", "--net")


@dataclass(frozen=True)
class Sandbox:
    """`wrapper` is the instructor's own command, which takes bubblewrap's place.

    A kernel sees the system, Python's packages and `readable`, and never `hidden`, even where it lies inside those.
    """

    enabled: bool = True
    wrapper: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()

    def command(self, scratch: Path) -> Sequence[str]:
        if self.wrapper:
            return self.wrapper
        if self.enabled and not why_no_bubblewrap():
            return _bubblewrap(scratch, self.readable, self.hidden)
        return () if _failure_of([*NO_NETWORK, "true"]) else NO_NETWORK

    @property
    def shortfall(self) -> str:
        """Why this machine cannot give the sandbox that the course asks for, or "" if it can."""
        return why_no_bubblewrap() if self.enabled and not self.wrapper else ""


@cache
def why_no_bubblewrap() -> str:
    if not _program():
        return "bubblewrap is not installed"
    with tempfile.TemporaryDirectory() as scratch:
        failure = _failure_of([*_bubblewrap(Path(scratch), (), ()), sys.executable, "-c", "import ipykernel_launcher"])
    return f"bubblewrap does not work here ({failure})" if failure else ""


def _program() -> str:
    """conda puts bwrap beside Python, which is off PATH until the environment is activated."""
    return shutil.which("bwrap") or shutil.which("bwrap", path=sysconfig.get_path("scripts")) or ""


def _bubblewrap(scratch: Path, readable: Sequence[str], hidden: Sequence[str]) -> list[str]:
    package = Path(harmlab.__file__).parent
    named = [path for name in ("PYTHONPATH", "LD_LIBRARY_PATH") for path in os.environ.get(name, "").split(os.pathsep)]
    data = bundled("").resolve()  # bubblewrap cannot mount onto a link.
    python = [sys.prefix, sys.base_prefix, site.getusersitepackages(), str(package), str(data), *named]
    shown = {Path(path) for path in (*SYSTEM, *python, *readable) if Path(path).is_absolute()}
    mounts = [(path, ["--ro-bind-try", str(path), str(path)]) for path in sorted(shown)]

    # An editable install lies in a checkout, whose other folders hold the solutions.
    checkouts = [folder for folder in package.resolve().parents if (folder / "autograder").is_dir()]
    for secret in (*(Path(path).resolve() for path in hidden), *checkouts[:1]):
        for path in shown:
            if secret.exists() and secret.is_relative_to(path.resolve()):
                place = path / secret.relative_to(path.resolve())
                cover = ["--tmpfs"] if secret.is_dir() else ["--ro-bind", os.devnull]
                mounts.append((place, [*cover, str(place)]))
    mounts.sort(key=lambda mount: len(mount[0].parts))  # An outer folder would cover what was mounted inside it.

    command = [_program(), "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    command += ["--unsetenv", "JPY_PARENT_PID"]  # Or the kernel takes the sandbox's own init for a lost parent.
    command += ["--proc", "/proc", "--dev", "/dev", "--bind", str(scratch), "/dev/shm", "--bind", str(scratch), "/tmp"]
    command += [word for _, words in mounts for word in words]
    command += ["--bind", str(scratch), str(scratch), "--chdir", str(scratch)]
    # Files in these would be held in memory, outside the memory limit.
    in_memory = ["/", "/dev", *(str(place) for place, words in mounts if words[0] == "--tmpfs")]
    return command + [word for place in in_memory for word in ("--remount-ro", place)]


def _failure_of(command: Sequence[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    except OSError as error:
        return str(error)
    if not done.returncode:
        return ""
    return done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
