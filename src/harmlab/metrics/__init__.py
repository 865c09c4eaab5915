"""Pure functions from results to numbers. Nothing here reads a file or calls a model."""
