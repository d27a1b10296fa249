import shapewatch as sw
from contract.case import Case
from support import machine

QUERY = machine(24, seed=7)
NAMED = {"short": machine(9, seed=8), "long": machine(41, seed=9)}


def _case(name, query, history=None, **options):
    def one_call(values, **engine):
        offset = max(len(values) - history, 0) if history else 0
        return sw.match(values[offset:], query, **options, **engine), offset

    return Case(
        name,
        lambda **engine: sw.MatchOperator(query, history=history, **options, **engine),
        one_call,
        emits="threshold" in options,
    )


CASES = [
    _case("match-top-raw", NAMED, top=3, normalize=False),
    _case("match-events", NAMED, threshold=2.0, top=20),
    _case("match-history", QUERY, history=400),
]
