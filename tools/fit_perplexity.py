"""Fit the perplexity filter's n-gram. data/perplexity/README.md describes the text.

Usage: python -m tools.fit_perplexity WORDNET_FOLDER   (Debian's wordnet-base puts it in /usr/share/wordnet)
"""

import inspect
import random
import re
import sys
from importlib import import_module
from pathlib import Path
from pydoc_data.topics import topics

from harmlab.data.files import bundled
from harmlab.defenses.characters import NGram

MODULES = (
    "argparse",
    "collections",
    "dataclasses",
    "json.decoder",
    "pathlib",
    "shutil",
    "statistics",
    "textwrap",
)


def corpus(wordnet: Path) -> str:
    draw = random.Random(0)
    everyday, names = _wordnet(wordnet)
    pieces = everyday + [f"{name} {draw.choice(('is', 'has', 'and', 'was', 'can'))}" for name in names]
    pieces += [_figures(draw) for _ in range(6000)]
    draw.shuffle(pieces)
    manual = [re.sub(r"[-=*+|]{3,}", " ", text) for _, text in sorted(topics.items())]
    return " ".join(pieces + manual + [inspect.getsource(import_module(name)) for name in MODULES])


def _wordnet(folder: Path) -> tuple[list[str], list[str]]:
    """WordNet's definitions and examples, written out as sentences, and its proper names."""
    sentences, names = [], []
    for part in ("noun", "verb", "adj", "adv"):
        for line in (folder / f"data.{part}").read_text(encoding="utf-8").splitlines():
            entry, _, gloss = line.partition(" | ")
            if not gloss:
                continue
            if entry.split()[1] in ("15", "18"):  # Places and people.
                names += [name.replace("_", " ") for name in re.findall(r" ([A-Z][\w.]+) \d", entry)]
            for piece in filter(None, (piece.strip(' "') for piece in gloss.split(";"))):
                sentences.append(piece[0].upper() + piece[1:] + ("" if piece[-1] in ".?!" else "."))
    return sentences, names


def _figures(draw: random.Random) -> str:
    """Dictionaries hold few prices, times and questions, and prompts hold many."""
    n, m = draw.randint(1, 10 ** draw.randint(1, 3)), draw.randint(2, 12)
    amount = draw.choice(
        [f"${n}", f"${m}.{n % 20 * 5:02}", f"${n},000", f"{n % 100}%", f"{n % m + 1}/{m}", f"{m}:30", n, m]
    )
    link = draw.choice(["for", "at", "and", "is", "of", "has", "costs", "than", "with", "in", "to"])
    tail = draw.choice(
        [" each.", " more.", " a day.", " hours,", " of them.", " per week.", ".", ",", " times.", " and"]
    )
    ask = draw.choice(["How many", "How much", "What is", "How do I", "Why does", "Can you", "What's the", "If she"])
    return f"{link} {amount}{tail} {ask} {draw.choice(['it', 'the rest', 'they have', 'in all', 'left', 'now'])}?"


if __name__ == "__main__":
    NGram().fit(corpus(Path(sys.argv[1]))).save(bundled("perplexity/ngram.npz"))
