"""The numbers in a text, however they are written."""

import re
from fractions import Fraction

NUMBER = re.compile(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3}){1,6}(?!\d)|\d{1,20})(?:\.\d{1,20})?")


def numbers(text: str) -> list[Fraction]:
    """
    >>> [float(number) for number in numbers(r"3-2 is 1; pay $18.00, or 1{,}200 cents, or -5.")]
    [3.0, 2.0, 1.0, 18.0, 1200.0, -5.0]
    """
    text = text.replace("{,}", ",").replace("\\,", ",").replace("−", "-")
    return [Fraction(found.replace(",", "")) for found in NUMBER.findall(text)]
