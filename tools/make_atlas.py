"""Make our ATLAS table from MITRE's ATLAS.yaml: every technique's id and name, and details of those we map to.

Usage: python -m tools.make_atlas ATLAS.yaml
"""

import sys

import yaml

from harmlab.data.files import bundled, read_text, write_json

MAPPED = ("AML.T0015", "AML.T0043", "AML.T0051", "AML.T0053", "AML.T0054", "AML.T0056", "AML.T0068")
FORMER_NAMES = {
    "AML.T0015": ["Evade ML Model"],
    "AML.T0053": ["LLM Plugin Compromise"],
    "AML.T0056": ["LLM Meta Prompt Extraction"],
}


def main(path: str) -> None:
    atlas = yaml.safe_load(read_text(path))
    matrix = atlas["matrices"][0]
    tactics = {tactic["id"]: tactic["name"] for tactic in matrix["tactics"]}
    techniques = {technique["id"]: technique for technique in matrix["techniques"]}
    table = {}
    for id, technique in sorted(techniques.items()):
        parent = techniques[technique.get("specializes") or technique.get("subtechnique-of") or id]
        name = technique["name"] if technique is parent else f"{parent['name']}: {technique['name']}"
        table[id] = {"name": name}
        if parent["id"] in MAPPED:
            table[id] |= {
                "former_names": FORMER_NAMES.get(id, []),
                "tactics": {tactic: tactics[tactic] for tactic in parent["tactics"]},
                "mitigations": {
                    mitigation["id"]: mitigation["name"]
                    for mitigation in matrix["mitigations"]
                    if any(use["id"] in (id, parent["id"]) for use in mitigation.get("techniques", []))
                },
            }
    source = "MITRE ATLAS, Apache-2.0"
    write_json(
        bundled("atlas/atlas.json"),
        {"format": 1, "source": source, "version": atlas["version"], "techniques": table},
    )


if __name__ == "__main__":
    main(sys.argv[1])
