"""What a replay keeps in its run.json."""

from harmlab.runs.manifest import Manifest, Settings


class ReplaySettings(Settings):
    product: str
    """The adapter's fingerprint."""


class ReplayManifest(Manifest):
    settings: ReplaySettings
    encoded_canaries: bool = False
    """Whether a canary counts when it is reversed or encoded. A run keeps the rule that it began with."""
