"""The parts of test_model_based.py: the documented rules, and the operations that hold the store to them."""

import pytest

pytest.register_assert_rewrite(
    f"{__name__}.world", f"{__name__}.callers", f"{__name__}.families", f"{__name__}.order"
)
