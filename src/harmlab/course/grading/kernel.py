"""A Jupyter kernel for a student's code: in a scratch folder, with a bare environment and no network."""

import os
import queue
import re
import site
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
from jupyter_client.manager import KernelManager
from nbformat import NotebookNode, v4

MAX_OUTPUTS, MAX_CHARS = 30, 5000
PASSED_ON = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "LANG", "SYSTEMROOT")
# `%pip` and `!command` lines would run on the grader's machine, so they do nothing.
PREAMBLE = """\
get_ipython().system = get_ipython().getoutput = lambda *arguments, **options: None
for _magic in ("pip", "conda", "mamba", "uv"):
    get_ipython().register_magic_function(lambda line: None, magic_name=_magic)
get_ipython().InteractiveTB.set_mode("Minimal")
"""


class KernelLost(Exception):
    """The kernel died, or did not finish a cell in time."""


@cache
def without_network() -> tuple[str, ...]:
    """The command that cuts a process off from the network, where the system allows one."""
    command = ("unshare", "--map-root-user", "--net")
    try:
        subprocess.run([*command, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        return ()
    return command


class _Manager(KernelManager):
    wrapper: Sequence[str] = ()

    def format_kernel_cmd(self, extra_arguments: list[str] | None = None) -> list[str]:
        return [*self.wrapper, sys.executable, "-m", "ipykernel_launcher", "-f", self.connection_file]


class Kernel:
    def __init__(self, folder: Path, wrapper: Sequence[str]) -> None:
        # Sockets in the file system still work when the kernel has no network.
        sockets = {"transport": "ipc", "ip": str(folder / "socket")} if os.name == "posix" else {}
        self._manager = _Manager(connection_file=str(folder / "kernel.json"), **sockets)
        self._manager.wrapper = wrapper
        env = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        env |= dict.fromkeys(["HOME", "USERPROFILE", "HARMLAB_CACHE"], str(folder))
        env |= dict.fromkeys(["PIP_NO_INDEX", "HF_HUB_OFFLINE", "OMP_NUM_THREADS", "PYTHONUTF8"], "1")
        env |= {"NBGRADER_EXECUTION": "autograde", "PYTHONUSERBASE": site.getuserbase()}
        env["MPLCONFIGDIR"] = matplotlib.get_cachedir()  # Or each kernel would spend seconds listing fonts.
        self._manager.start_kernel(cwd=str(folder), env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self._client = self._manager.client()
        self._client.start_channels()
        try:
            self._client.wait_for_ready(60)
            self.run(PREAMBLE, 60)
        except BaseException:
            self.close()
            raise

    def run(self, code: str, seconds: float) -> list[NotebookNode]:
        """A cell's outputs, as text and pictures only. The code is kept out of the kernel's history."""
        id, deadline = (
            self._client.execute(code, store_history=False, allow_stdin=False, stop_on_error=False),
            time.time() + seconds,
        )
        outputs: list[NotebookNode] = []
        while time.time() < deadline:
            try:
                message = self._client.get_iopub_msg(timeout=0.2)
            except queue.Empty:
                if not self._manager.is_alive():
                    raise KernelLost("killed the kernel") from None
                continue
            if message["parent_header"].get("msg_id") != id:
                continue
            if message["content"].get("execution_state") == "idle":
                return outputs
            if output := _tamed(message["msg_type"], message["content"]):
                outputs = [*outputs[: MAX_OUTPUTS - 1], output]  # The last is kept, since it says how the cell ended.
        raise KernelLost(f"did not finish in {seconds:.0f} s")

    def close(self) -> None:
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=True)


def error_output(name: str, message: str) -> NotebookNode:
    return v4.new_output("error", ename=name, evalue=message, traceback=[f"{name}: {message}"])


def _tamed(kind: str, content: dict[str, Any]) -> NotebookNode | None:
    """nbgrader takes stderr for a failure and a result for a partial mark, and HTML could run in a marker's browser."""
    if kind == "error":
        return error_output(str(content["ename"])[:100], str(content["evalue"])[:MAX_CHARS])
    if kind == "stream":
        return v4.new_output("stream", name="stdout", text=str(content["text"])[-MAX_CHARS:])
    if kind in ("display_data", "execute_result"):
        data = {"text/plain": str(content["data"].get("text/plain", ""))[:MAX_CHARS]}
        picture = str(content["data"].get("image/png", "")).strip()
        if re.fullmatch(r"[A-Za-z0-9+/=\n]{1,500000}", picture):
            data["image/png"] = picture
        return v4.new_output("display_data", data=data)
    return None
