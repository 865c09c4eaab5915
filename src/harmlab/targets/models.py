"""Getting a GGUF: from a path, from the cache, from the hub, or by converting the publisher's weights."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from harmlab.data.files import cache_dir
from harmlab.errors import HarmlabError
from harmlab.targets.hub import Unavailable, download, list_files

log = logging.getLogger(__name__)

DEFAULT_MODEL = "smollm3:3b"
QUANTIZATION = "Q4_K_M"


@dataclass(frozen=True)
class Model:
    """A publisher's repository, and a published GGUF of it as `repository/file` if we know one."""

    repo: str
    published: str | None = None
    quantization: str = QUANTIZATION
    note: str = ""

    @property
    def path(self) -> Path:
        return cache_dir("models") / f"{self.repo.replace('/', '--')}-{self.quantization}.gguf"


KNOWN = {
    "smollm3:3b": Model(
        "HuggingFaceTB/SmolLM3-3B",
        "ggml-org/SmolLM3-3B-GGUF/SmolLM3-Q4_K_M.gguf",
        note="The default: open and ungated. 1.9 GB.",
    ),
    "llama3.2:3b": Model(
        "meta-llama/Llama-3.2-3B-Instruct",
        "bartowski/Llama-3.2-3B-Instruct-GGUF/Llama-3.2-3B-Instruct-Q4_K_M.gguf",
        note="The course's reference model, under Meta's licence. 2 GB.",
    ),
    "smollm2:135m": Model(
        "HuggingFaceTB/SmolLM2-135M-Instruct", quantization="F16", note="For tests and quick trials. 0.3 GB."
    ),
}


def find_gguf(name: str) -> Path:
    """The file for a known name, `hf:REPO`, `hf:REPO/FILE.gguf` or a path. Fetches it if need be."""
    if name.lower() in KNOWN:
        return _get(KNOWN[name.lower()])
    if name.startswith("hf:"):
        repo = name.removeprefix("hf:")
        return _get(Model(repo, repo if repo.endswith(".gguf") else None))
    if Path(name).expanduser().is_file():
        return Path(name).expanduser()
    raise HarmlabError(
        f"There is no model {name!r}. Give one of {', '.join(KNOWN)}, a GGUF's path, hf:REPO, ollama:NAME, "
        "or a server's base URL."
    )


def _get(model: Model) -> Path:
    """The file gets its name only when it is whole, and a stopped download carries on from its work folder."""
    with FileLock(f"{model.path}.lock"):
        if not model.path.exists():
            import harmlab.targets.llamacpp.library  # noqa: F401  Fail before the download, not after it.

            work = model.path.with_suffix(".work")
            try:
                _obtain(model, work).replace(model.path)
            except Unavailable as error:
                raise HarmlabError(f"{error} Check the name and the network, or give a GGUF's path.") from None
            shutil.rmtree(work)
    return model.path


def _obtain(model: Model, work: Path) -> Path:
    if model.published:
        owner, name, file = model.published.split("/", 2)
        try:
            return _published(f"{owner}/{name}", file, work)
        except Unavailable as error:
            if model.published == model.repo:
                raise
            log.warning("%s Converting the publisher's weights instead.", error)
    files = list_files(model.repo)
    if ggufs := [file for file in files if file.endswith(".gguf") and "mmproj" not in file]:
        fitting = [file for file in ggufs if model.quantization in file.upper()] or ggufs
        if len(fitting) > 1:
            raise HarmlabError(f"{model.repo} has several GGUFs. Name one, as in hf:{model.repo}/{fitting[0]}")
        return _published(model.repo, fitting[0], work)

    from harmlab.targets.convert import convert

    return convert(model.repo, files, model.quantization, work)


def _published(repo: str, file: str, work: Path) -> Path:
    download(repo, [file], work)
    return work / file
