"""Pinned sources, behavior sets, and the readers for files that users bring."""
