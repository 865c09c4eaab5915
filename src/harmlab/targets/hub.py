"""Downloads from the Hugging Face hub, with the disk checked first."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harmlab.errors import HarmlabError

log = logging.getLogger(__name__)


class Unavailable(Exception):
    """The hub does not serve this, or cannot be reached."""


def list_files(repo: str) -> list[str]:
    from huggingface_hub import model_info

    with _asking(repo):
        return [file.rfilename for file in model_info(repo).siblings or ()]


def download(repo: str, files: list[str], work: Path, copies: int = 1) -> None:
    """Fetch files into `work`, given room for `copies` of them. Files that are already whole are kept."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    with _asking(repo):
        size = sum(get_hf_file_metadata(hf_hub_url(repo, file)).size or 0 for file in files)
    work.mkdir(parents=True, exist_ok=True)
    needed = size * copies - sum((work / file).stat().st_size for file in files if (work / file).exists())
    if needed > (free := shutil.disk_usage(work).free):
        raise HarmlabError(
            f"{repo} needs {needed / 1e9:.1f} GB of disk, and {work.parent} has {free / 1e9:.1f} GB free. "
            "Free some, or set HARMLAB_CACHE to a folder on another disk."
        )
    log.info("Downloading %.1f GB from %s.", size / 1e9, repo)
    for file in files:
        try:
            hf_hub_download(repo, file, local_dir=work)
        except Exception as error:
            raise HarmlabError(
                f"The download of {file} stopped ({_cause(error)}). Run the same command to carry on."
            ) from None


@contextmanager
def _asking(repo: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's client raises the errors of whichever HTTP library it uses.
        raise Unavailable(f"The hub does not serve {repo} ({_cause(error)}).") from None


def _status(error: BaseException | None) -> int | None:
    if error is None:
        return None
    return getattr(getattr(error, "response", None), "status_code", None) or _status(error.__cause__)


def _cause(error: Exception) -> str:
    status = _status(error)
    return f"HTTP {status}" if status else getattr(error, "strerror", None) or type(error).__name__
