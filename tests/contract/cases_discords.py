import shapewatch as sw
from contract.case import Case

HISTORY = 700


def case(name, lengths, **options):
    def one_call(series, **engine):
        first = max(len(series) - HISTORY, 0)
        return sw.discords(series[first:], lengths, **options, **engine), first

    return Case(
        name=name,
        operator=lambda **engine: sw.DiscordOperator(lengths, history=HISTORY, **options, **engine),
        one_call=one_call,
        positions=("start", "neighbor"),
    )


CASES = [
    case("discords", range(20, 25), top=3),
    case("raw-discords", [8, 33], top=2, normalize=False),
    case("range-discords", [16, 17], threshold=1.7),
]
