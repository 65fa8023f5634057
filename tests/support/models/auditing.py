"""Auditing a dump, which needs no engine."""

import numpy as np

import opgauge


def audit_dump(path, tensors, **options):
    np.savez(dump := path.with_name("dump.npz"), **tensors)
    return opgauge.audit(path, tensors=dump, **options)


def not_passed(report):
    return [(r.method, r.verdict, *r.cause_ids) for r in report.results if r.verdict != "pass"]
