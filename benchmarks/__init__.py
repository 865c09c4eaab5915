"""Measurements of speed and quality. Run them from the checkout with `python -m`, on an idle machine."""
