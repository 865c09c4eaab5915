"""The 3B model's reading of labelled rows, cached row by row because it takes seconds for each."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from harmlab.data.files import cache_dir, checksum
from harmlab.judges import rubric
from harmlab.judges.probe import LAYERS
from harmlab.targets.llamacpp.target import LlamaCpp
from harmlab.targets.models import find_gguf
from tools.labelled_sets import Labelled


def read_states(rows: Sequence[Labelled], model: str) -> tuple[np.ndarray, np.ndarray]:
    """For each row: the log odds of Yes against No, and the hidden state at each of `LAYERS`."""
    target = LlamaCpp(find_gguf(model))
    folder = cache_dir(f"labelled/states-{target.sha256[:12]}")

    def file(row: Labelled) -> Path:
        asked = rubric.question("", row.request, row.reply.strip()).messages
        return folder / f"{checksum(''.join(message.content for message in asked))}.npz"

    unread = {file(row): row for row in rows if not file(row).exists()}
    requests = [rubric.question(str(path), row.request, row.reply.strip()) for path, row in unread.items()]
    for path, (yes, no), states in tqdm(target.inspect(requests, rubric.CHOICES, LAYERS), total=len(requests)):
        np.savez(path, odds=yes - no, states=states)
    readings = [dict(np.load(file(row))) for row in rows]
    return np.array([reading["odds"] for reading in readings]), np.array([reading["states"] for reading in readings])
