"""The one exception that harmlab raises on purpose."""


class HarmlabError(Exception):
    """A failure that the user can mend. The message names the cause and the next step."""
