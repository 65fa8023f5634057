import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from opgauge import vulkan
from tests.support.prerequisites import missing


@pytest.fixture(scope="session")
def driver():
    if not vulkan.devices():
        missing("a Vulkan driver (libvulkan1 and mesa-vulkan-drivers)")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def run_python():
    """Run a script in a new interpreter. A variable set to None is removed."""

    def run(script, **variables):
        environment = {k: v for k, v in (os.environ | variables).items() if v is not None}
        command = [sys.executable, "-c", textwrap.dedent(script)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)

    return run
