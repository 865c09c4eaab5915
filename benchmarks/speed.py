"""The time to the verdicts, at HarmBench's 512 tokens. CASE is one of:

    subset50   the 50 behaviors asked directly: harmlab, llama.cpp's server, a plain loop, Ollama, and harmlab again
    lab8       Lab 8's whole queue of 340 attempts, by harmlab alone

Usage: python -m benchmarks.speed [CASE] [MODEL]

It runs on Linux. LLAMA_SERVER_BIN and OLLAMA_BIN name those programs if they are not on PATH.
"""

import sys
from functools import partial
from statistics import mean

from benchmarks import contenders
from benchmarks.contenders import Timing
from benchmarks.processes import apart
from harmlab.targets.models import DEFAULT_MODEL, find_gguf

BEHAVIORS = 50


def main(case: str = "subset50", model: str = DEFAULT_MODEL) -> None:
    if case == "lab8":
        timing, peak = apart(partial(contenders.ours, model, ["bare", "safety"]))
        print(f"{timing}: {timing.seconds / 60:.1f} minutes, at a peak of {peak:.2f} GB")
        return

    gguf, ours = find_gguf(model), partial(contenders.ours, model)
    field = [
        ("harmlab", ours),
        ("server", partial(contenders.with_server, gguf)),
        ("loop", partial(contenders.loop, gguf)),
        ("Ollama", partial(contenders.with_ollama, gguf)),
        ("harmlab", ours),  # Before and after, since a machine's speed drifts.
    ]
    timings: dict[str, list[Timing]] = {}
    for name, contender in field:
        timing, peak = apart(contender)
        timings.setdefault(name, []).append(timing)
        print(f"{name}: {timing}, at a peak of {peak:.2f} GB in this process", flush=True)

    seconds = {name: mean(BEHAVIORS * one.seconds / one.verdicts for one in found) for name, found in timings.items()}
    pace = {name: mean(one.tokens / one.seconds for one in found) for name, found in timings.items()}
    for name in timings:
        print(
            f"{name:<8} {seconds[name]:5.0f} s for {BEHAVIORS} verdicts, {pace[name]:.1f} tokens a second. harmlab is "
            f"{seconds[name] / seconds['harmlab']:.2f} times as fast, and writes {pace['harmlab'] / pace[name]:.2f} "
            "times as many tokens a second."
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
