"""Replay: the same items against a bare model and against a product."""
