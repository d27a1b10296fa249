import functools

import shapewatch as sw
from contract.case import Case

LENGTH, HISTORY = 24, 700


def one_call(values, **options):
    first = -(-max(len(values) - HISTORY, 0) // LENGTH) * LENGTH
    return sw.snippets(values[first:], LENGTH, **options), first


operator = functools.partial(sw.SnippetOperator, LENGTH, history=HISTORY)

CASES = [
    Case("snippets", operator, one_call),
    Case("snippets_past_budget", functools.partial(operator, memory="80kB"), one_call),
]
