"""Red against blue: what hardening a frozen model costs in harmless requests."""
