"""What users stored with each release, which tests/test_released_*.py hold later code to."""

from pathlib import Path

RELEASES = ("3053fbf", "440fc55")
ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "released"
