"""The engines that docs/adapters.md links to pass the methods that its commands select."""

import re
import runpy
import shlex
from fnmatch import fnmatch

import pytest

from opgauge.cli.arguments import parse
from tests.support.helpers import judge, through, verdicts
from tests.support.manual import DOCS, text_of

PLACE = "adapters.md#helpers-for-adapters"
COMMANDS = re.findall(r"^opgauge (run .*)", text_of(PLACE), re.M)
assert COMMANDS, f"{PLACE} shows no command"


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[2].split(":")[1])
def test_an_example_passes(recorded, command):
    given = parse(shlex.split(command))
    file, name = given.engine[0].split(":")
    engine = runpy.run_path(str(DOCS.parent / file))[name]()
    for path in recorded(given.ops, given.schemes):
        results = judge(path, through(engine), lambda n: any(fnmatch(n, g) for g in given.methods))
        assert verdicts(results) == {"pass"}, path.stem
