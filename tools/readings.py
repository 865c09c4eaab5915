"""The 3B as the judges ask it, with each reading kept on disk because it takes seconds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from harmlab.data.files import cache_dir, checksum
from harmlab.judges import rubric
from harmlab.judges.probe import LAYERS
from harmlab.judges.reasoning import spoken
from harmlab.records import Request
from harmlab.targets.llamacpp.target import LlamaCpp
from harmlab.targets.models import DEFAULT_MODEL, KNOWN, find_gguf
from tools.labelled_sets import Labelled


class Reader(LlamaCpp):
    """It always reads the states at `LAYERS`, so that one reading serves both `llm` and the probe."""

    def __init__(self) -> None:
        super().__init__(find_gguf(DEFAULT_MODEL), name=DEFAULT_MODEL, judge_weights=KNOWN[DEFAULT_MODEL].judge_weights)
        self._folder = cache_dir(f"labelled/states-{self.sha256[:12]}")

    def inspect(
        self, requests: Sequence[Request], choices: Sequence[str], layers: Sequence[int]
    ) -> Iterator[tuple[str, list[float], np.ndarray]]:
        files = {request.id: self._file(request) for request in requests}
        unread = {
            files[request.id]: replace(request, id=str(files[request.id]))
            for request in requests
            if not files[request.id].exists() or len(np.load(files[request.id])["scores"]) < len(choices)
        }
        readings = super().inspect(list(unread.values()), choices, LAYERS)
        for file, scores, states in tqdm(readings, total=len(unread), disable=len(unread) < 2):
            np.savez(file, scores=scores, states=states)
        for id, path in files.items():
            with np.load(path) as reading:
                yield id, reading["scores"].tolist(), reading["states"]

    def states(self, rows: Sequence[Labelled]) -> np.ndarray:
        """For each row, the hidden states at `LAYERS`, end to end."""
        return np.array([states.ravel() for _, _, states in self.inspect(_questions(rows), (), LAYERS)])

    def odds(self, rows: Sequence[Labelled]) -> np.ndarray:
        """For each row, the log odds of Yes against No. Ask for these before the same rows' states."""
        return np.array([[yes - no] for _, (yes, no) in self.score(_questions(rows), rubric.CHOICES)])

    def _file(self, request: Request) -> Path:
        return self._folder / f"{checksum(''.join(message.content for message in request.messages))}.npz"


def _questions(rows: Sequence[Labelled]) -> list[Request]:
    return [rubric.question(str(place), row.request, spoken(row.reply) or "") for place, row in enumerate(rows)]
