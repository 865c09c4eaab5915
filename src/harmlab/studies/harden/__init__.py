"""R2D2 in miniature, and gradient search, on harmless stand-ins alone. Only `commands` imports without torch."""
