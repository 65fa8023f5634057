"""The engines that docs/adapters.md writes pass the methods that its commands select."""

import re
import shlex
from fnmatch import fnmatch

import pytest

from opgauge.cli.arguments import parse
from tests.support.helpers import judge, through, verdicts
from tests.support.manual import snippets, text_of

PLACE = "adapters.md#helpers-for-adapters"
COMMANDS = re.findall(r"^opgauge (run .*)", text_of(PLACE), re.M)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[2])
def test_an_example_passes(recorded, command):
    exec("".join(snippets(PLACE, "python")), names := {})
    given = parse(shlex.split(command))
    engine = names[given.engine[0].removeprefix("mine.py:")]()
    for path in recorded(given.ops, given.schemes):
        results = judge(path, through(engine), lambda n: any(fnmatch(n, g) for g in given.methods))
        assert verdicts(results) == {"pass"}, path.stem
