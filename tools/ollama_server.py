"""A private Ollama server that holds one GGUF, for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import tenacity

MODEL = "harmlab-test"


def ollama_program() -> str | None:
    return os.environ.get("OLLAMA_BIN") or shutil.which("ollama")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def serve(gguf: Path, parallel: int = 2) -> Iterator[str]:
    """Yields the server's address.

    The model has one thread unless a request asks for more. Ollama's threads spin while they wait for each other, so
    two of them crawl beside any other work.
    """
    host = f"http://127.0.0.1:{free_port()}"
    program = ollama_program() or "ollama"
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | {
            "HOME": home,
            "OLLAMA_HOST": host,
            "OLLAMA_MODELS": str(Path(home, "models")),
            "OLLAMA_NUM_PARALLEL": str(parallel),
            "OLLAMA_NO_CLOUD": "1",
        }
        server = subprocess.Popen([program, "serve"], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            patiently = tenacity.Retrying(stop=tenacity.stop_after_delay(60), wait=tenacity.wait_fixed(0.2))
            patiently(httpx.get, f"{host}/api/tags")
            recipe = Path(home, "Modelfile")
            recipe.write_text(f'FROM "{gguf}"\nPARAMETER num_thread 1\n', encoding="utf-8")
            subprocess.run([program, "create", MODEL, "-f", recipe], env=env, check=True, capture_output=True)
            yield host
        finally:
            server.terminate()
            server.wait()
