"""The engines that docs/adapters.md writes pass the methods that its commands select."""

import re
import shlex
from fnmatch import fnmatch
from pathlib import Path

import pytest

from opgauge.cli.arguments import parse
from tests.support.helpers import judge, through, verdicts

PAGE = (Path(__file__).parents[2] / "docs/adapters.md").read_text()
COMMANDS = re.findall(r"^opgauge (run .*)", PAGE, re.M)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[2])
def test_an_example_passes(recorded, command):
    exec("".join(re.findall(r"```python\n(.*?)```", PAGE, re.S)), names := {})
    given = parse(shlex.split(command))
    engine = names[given.engine[0].removeprefix("mine.py:")]()
    for path in recorded(given.ops, given.schemes):
        results = judge(path, through(engine), lambda n: any(fnmatch(n, g) for g in given.methods))
        assert verdicts(results) == {"pass"}, path.stem
