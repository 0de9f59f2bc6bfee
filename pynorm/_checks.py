"""The compiled checks, as pynorm.yolo calls them."""

from ._native import checked_choice as choice
from ._native import checked_flag as flag
from ._native import checked_integer as integer
from ._native import checked_number as number

__all__ = ["choice", "flag", "integer", "number"]
