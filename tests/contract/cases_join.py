import shapewatch as sw
from contract.case import Case

OPTIONS = {
    "threshold": 0.35,
    "top": 30,
    "ranges": ((-2, 2), (-1.5, 2.5)),
    "prominence": 0.3,
    "within": 200,
    "max_length": 60,
}


def _push_both(operator, values, times):
    """Give both sides the same points, which their ranges then map differently."""
    return operator.push_a(values, times) + operator.push_b(values, times)


CASES = [
    Case(
        "join",
        lambda **engine: sw.JoinOperator(**OPTIONS, **engine),
        lambda values, **engine: (sw.join(values, values, **OPTIONS, **engine), 0),
        positions=("a_start", "b_start"),
        emits=True,
        push=_push_both,
        sides=2,
    )
]
