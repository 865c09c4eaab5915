"""subset50 at 128 tokens: harmlab against a plain loop, Ollama, and the prompt-processing ceiling.

Usage: python -m benchmarks.speed [MODEL] [REPEATS]   (Linux; OLLAMA_BIN names Ollama if it is not on PATH)
"""

import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import contenders
from benchmarks.processes import apart
from harmlab.targets.models import DEFAULT_MODEL, find_gguf

TOKENS = 128
PARALLEL = (4, 8, 16)
TRIAL_BEHAVIORS, TRIAL_TOKENS = 16, 32


def main(model: str = DEFAULT_MODEL, repeats: str = "3") -> None:
    gguf = find_gguf(model)
    generated, evaluated = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        ollama = partial(contenders.with_ollama, gguf, models=Path(folder))
        trials = {slots: round(ollama(TRIAL_TOKENS, slots, count=TRIAL_BEHAVIORS).seconds) for slots in PARALLEL}
        best = min(trials, key=trials.__getitem__)
        print(f"Ollama's seconds on a short trial, by parallel slots: {trials}", flush=True)
        field = {
            "loop": partial(contenders.loop, gguf, TOKENS),
            "stock ceiling": partial(contenders.stock_ceiling, gguf),
            "harmlab": partial(contenders.ours, gguf, TOKENS),
            "tuned ceiling": partial(contenders.tuned_ceiling, gguf),
            "Ollama": partial(ollama, TOKENS, best),
        }
        for repeat in range(int(repeats)):
            for name in list(field)[:: -1 if repeat % 2 else 1]:
                timing, peak = apart(field[name])
                generated[name].append(timing.generated / timing.seconds)
                evaluated[name].append(timing.evaluated / timing.seconds)
                print(f"{name}: {timing}" + f", peak {peak:.2f} GB" * (name == "harmlab"), flush=True)
    for kind, rates in (("generated", generated), ("evaluated", evaluated)):
        for name, values in rates.items():
            if any(values):
                ratio = median(rates["harmlab"]) / median(values)
                spread = f"{min(values):.1f} to {max(values):.1f}"
                print(f"{name:<14} {median(values):5.1f} {kind} a second ({spread}); harmlab is {ratio:.2f} times that")


if __name__ == "__main__":
    main(*sys.argv[1:])
