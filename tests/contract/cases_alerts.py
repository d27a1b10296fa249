import shapewatch as sw
from contract.case import Case


def case(name, **options):
    return Case(
        name=name,
        operator=lambda **engine: sw.AlertOperator(**options, **engine),
        one_call=lambda series, **engine: (sw.alerts(series, **options, **engine), 0),
        emits=True,
    )


CASES = [
    case("alerts", history=600),
    case("eager-alerts", history=200, lengths=[5, 37], margin=1.05, other_margins=[1, 2]),
]
