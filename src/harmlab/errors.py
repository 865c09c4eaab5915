"""The exceptions that harmlab raises on purpose."""


class HarmlabError(Exception):
    """A failure that the user can mend. The message names the cause and the next step."""


class NeedsConverter(HarmlabError):
    """A model must be converted, and the extra for that is not installed."""
