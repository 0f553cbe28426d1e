"""Masks secrets by three rules: known values, names in structured data, and one table of patterns."""

from jobtick.runtime.masking.importing import HIDDEN, in_command, is_secret, masked, masked_command
from jobtick.runtime.masking.masker import Masker, url_outline
from jobtick.runtime.masking.patterns import MASK

__all__ = ["HIDDEN", "MASK", "Masker", "in_command", "is_secret", "masked", "masked_command", "url_outline"]
