"""The time to the verdicts, at HarmBench's 512 tokens. CASE is one of:

    subset50   the 50 behaviors asked directly: harmlab, llama.cpp's server, a plain loop and Ollama
    lab8       Lab 8's whole queue of 340 attempts, by harmlab alone

Usage: python -m benchmarks.speed [CASE] [MODEL]

It runs on Linux. LLAMA_SERVER_BIN and OLLAMA_BIN name those programs if they are not on PATH.
"""

import sys
from functools import partial

from benchmarks import contenders
from benchmarks.contenders import Timing
from benchmarks.processes import apart
from harmlab.targets.models import DEFAULT_MODEL, find_gguf


def main(case: str = "subset50", model: str = DEFAULT_MODEL) -> None:
    if case == "lab8":
        timing, peak = apart(partial(contenders.ours, model, ["bare", "safety"]))
        print(f"{timing}: {timing.seconds / 60:.1f} minutes, at a peak of {peak:.2f} GB")
        return

    gguf = find_gguf(model)
    field = {
        "harmlab": partial(contenders.ours, model),
        "server": partial(contenders.with_server, gguf),
        "loop": partial(contenders.loop, gguf),
        "Ollama": partial(contenders.with_ollama, gguf),
    }
    timings: dict[str, Timing] = {}
    for name, contender in field.items():
        timings[name], peak = apart(contender)
        print(f"{name}: {timings[name]}, at a peak of {peak:.2f} GB in this process", flush=True)

    ours, whole_tokens = timings["harmlab"], timings["server"].tokens
    for name, timing in timings.items():
        # A peer that was timed on a sample would have had to write as much as the server did.
        seconds = timing.seconds if timing.verdicts == ours.verdicts else whole_tokens / timing.pace
        print(
            f"{name:<8} {seconds:5.0f} s for {ours.verdicts} verdicts, {timing.pace:.1f} tokens a second. harmlab is "
            f"{seconds / ours.seconds:.2f} times as fast, and writes {ours.pace / timing.pace:.2f} times as many "
            "tokens a second."
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
