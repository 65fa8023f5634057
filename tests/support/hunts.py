"""Hunts with the engine in this process, which spares each test the start of a worker."""

from types import SimpleNamespace

import numpy as np

from opgauge import Unsupported
from opgauge.arithmetics.model import RECORDED
from opgauge.engines.running.patience import Patience
from opgauge.hunting import trying
from opgauge.hunting.hunter import Budget, Hunter
from opgauge.hunting.keeping import Keeper
from opgauge.hunting.selection import domains
from opgauge.judge.observation import NoOutputs


class _InProcess:
    likes_batches = False

    def __init__(self, engine):
        self._engine, self.provider = engine, SimpleNamespace(patience=Patience())

    def outcomes(self, drafts):
        for draft in drafts:
            try:
                yield [self._engine.load(draft.method)(*map(np.array, draft.inputs))]
            except Unsupported as reason:
                yield NoOutputs("unsupported", str(reason))
            except Exception as error:
                yield NoOutputs("error", repr(error))


def in_this_process(engine):
    return trying.Tester(_InProcess(engine), RECORDED)


def findings(engine, op, trials, scheme="float", dtypes="f32", seed=0, **shape):
    keeper = Keeper("test", RECORDED, None, None)
    chosen = domains(op, scheme, dtypes, shape)
    hunter = Hunter(in_this_process(engine), chosen, Budget(trials=trials), seed, keeper)
    hunter.hunt(lambda trials, found: None)
    return hunter.results()
