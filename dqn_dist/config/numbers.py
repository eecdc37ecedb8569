"""Numbers as people type them: 1e-4, 1e6, 50M, 2.5k, 1_000_000, 1,000,000."""

import re
from decimal import Decimal

SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
NUMBER = r"([-+]?(?:\d[\d_]*\.?[\d_]*|\.\d+)(?:e[-+]?\d{1,3})?) ?([kmgb]?)"
_THOUSANDS = r"[1-9]\d{0,2}(,\d{3})+"


def read_real(value: object) -> float:
    return float(_read(value))


def read_duration(value: object) -> float:
    """Here `5m` would be meant as five minutes, so it must not be read as five million."""
    if str(value).strip()[-1:].isalpha():
        raise ValueError("should be a plain number in the unit that it is named for")
    return read_real(value)


def read_count(value: object) -> int:
    if isinstance(value, str) and re.fullmatch(_THOUSANDS, value.strip()):
        value = value.replace(",", "")
    number = _read(value)
    if number != number.to_integral_value():
        raise ValueError("should be a whole number")
    return int(number)


def _read(value: object) -> Decimal:
    match = re.fullmatch(NUMBER, str(value).strip().lower())
    if not match:
        raise ValueError("should be a number, such as 0.5, 1e-4, 250_000 or 50M")
    return Decimal(match[1].replace("_", "")) * SUFFIXES[match[2]]
