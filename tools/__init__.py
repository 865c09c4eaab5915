"""Commands that make the data that ships with harmlab. Run them from the checkout with `python -m`."""
