"""The errors that gsom raises on purpose. Each message is one line that names the cause."""

import math
from collections.abc import Collection
from numbers import Integral, Real


class GsomError(ValueError):
    """Base of every error that the user can put right."""


class InputError(GsomError):
    """The data cannot be used."""


class SettingError(GsomError):
    """A setting is impossible."""


class ModelFileError(GsomError):
    """A model file is damaged, foreign or too new."""


class RankError(GsomError):
    """Another rank of a distributed job has ended, or cannot be reached."""


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise SettingError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def require_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise SettingError(f"{name} must be a whole number {span}, not {value!r}")


def require_number(
    name: str, value: object, least: float = 0, most: float = math.inf, *, exclusive: bool = False
) -> None:
    """Refuse anything but a finite number in [least, most], or in (least, most) if `exclusive`."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    inside = least < number < most if exclusive else least <= number <= most
    if not (inside and math.isfinite(number)):
        low, high = ("above", "below") if exclusive else ("of at least", "at most")
        span = f"{low} {least}" + (f" and {high} {most}" if most < math.inf else "")
        raise SettingError(f"{name} must be a finite number {span}, not {value!r}")


def require_flag(name: str, value: object) -> None:
    """Refuse anything but True or False, Python's or NumPy's."""
    is_numpy_flag = getattr(value, "dtype", None) == "bool" and getattr(value, "ndim", None) == 0
    if not (isinstance(value, bool) or is_numpy_flag):
        raise SettingError(f"{name} must be True or False, not {value!r}")
