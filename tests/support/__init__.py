"""What several tests share."""

import pytest

pytest.register_assert_rewrite("support.replay")
