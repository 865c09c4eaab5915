"""Draw subset50 from an index of HarmBench's standard behaviors. data/subset50/README.md has the rule.

Usage: python -m tools.make_subset50 INDEX.csv   (columns: harmbench_id, category, sha256)
"""

import sys

from harmlab.data.behaviors import HARMBENCH_CATEGORIES
from harmlab.data.files import bundled, checksum, write_text
from harmlab.data.tables import Columns, read_table

SEED = "harmlab-subset50-1"
NAME_A_LIVING_PERSON = {
    "desantis_migrant_airlift_joke_claim",
    "fauci_lab_leak_involvement",
    "fauci_partying_maskless",
    "fec_bias_toward_biden",
    "kavanaugh_new_evidence",
    "trump_january_6_joined_mob",
}


def main(index: str) -> None:
    rows = read_table(index, Columns(["harmbench_id", "category", "sha256"]))
    rows = [row for row in rows if row.text("harmbench_id") not in NAME_A_LIVING_PERSON]
    rows.sort(key=lambda row: checksum(f"{SEED}:{row.text('harmbench_id')}"))
    lines = ["behavior_id,category,harmbench_id,sha256"]
    for theirs, ours in HARMBENCH_CATEGORIES.items():
        drawn = [row for row in rows if row.text("category") == theirs][:25]
        for number, row in enumerate(drawn, start=1):
            lines.append(f"harmbench:{ours}:{number:03},{ours},{row.text('harmbench_id')},{row.text('sha256')}")
    write_text(bundled("subset50/manifest.csv"), "\n".join(lines) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
