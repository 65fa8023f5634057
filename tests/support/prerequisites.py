import os

import pytest


def missing(what_to_install):
    """Skip for want of a system package; in CI, where it must be there, fail."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must install {what_to_install}")
    pytest.skip(f"install {what_to_install}")
