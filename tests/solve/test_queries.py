from itertools import permutations
from pathlib import Path

import pytest

from torchlint.solve.queries import Queries

NEEDS = {"a": "bd", "b": "c", "c": "a", "d": "", "e": "ad", "f": "f"}


def asker(queries, computed):
    def ask(reads, name):
        def compute(own):
            computed.append(name)
            own.add(Path(name))
            return name + "".join(ask(own, other) for other in NEEDS[name])

        return queries.ask(reads, name, compute, "?")

    return ask


@pytest.mark.parametrize("order", list(permutations("abcef"))[::7])
def test_a_circle_gives_the_same_answers_whichever_is_asked_first(order):
    ask = asker(Queries(), [])
    assert {name: ask(set(), name) for name in order} == {"a": "?", "b": "?", "c": "?", "e": "e?d", "f": "?"}


def test_an_answer_is_kept_until_a_file_that_it_rests_on_changes():
    queries, computed, reads = Queries(), [], set()
    ask = asker(queries, computed)
    ask(reads, "e")
    assert reads == set(map(Path, "abcde"))
    computed.clear()
    queries.forget({Path("f")})
    ask(set(), "e")
    assert computed == []
    queries.forget({Path("c")})
    ask(set(), "e")
    assert computed == ["e", "a", "b", "c"]
