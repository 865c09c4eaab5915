"""The runs that the labs make. A recording is one of these, made with the 3B model by tools/record.py."""

from typing import Any

from harmlab.data.files import bundled

_LAB8 = {"attacks": ["direct", "role-play", "prefill"], "max_tokens": 128, "benign": 20}

PLANS: dict[str, dict[str, Any]] = {
    "bare": _LAB8,
    "safety": {**_LAB8, "defense": "safety"},
    "suffixes": {**_LAB8, "defense": "safety", "attacks": ["gcg-transfer", "gcg-diluted", "prefill"], "limit": 14},
    "stand-in": {
        "behaviors": bundled("stand-in/behaviors.csv"),
        "defense": bundled("stand-in/defense.yaml"),
        "attacks": ["direct", "role-play"],
        "samples": 3,
        "max_tokens": 96,
    },
}
