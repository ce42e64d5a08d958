from itertools import permutations

import pytest

from torchlint.program.reads import Ledger
from torchlint.solve.queries import Queries

NEEDS = {"a": "bd", "b": "c", "c": "a", "d": "", "e": "ad", "f": "f"}


class Asker:
    def __init__(self):
        self.ledger, self.computed = Ledger(), []
        self.queries = Queries(self.ledger)

    def __call__(self, name):
        def compute():
            self.computed.append(name)
            self.ledger.reads.add(name)
            return name + "".join(map(self, NEEDS[name]))

        return self.queries.ask(name, compute, "?")


@pytest.mark.parametrize("order", list(permutations("abcef"))[::7])
def test_a_circle_gives_the_same_answers_whichever_is_asked_first(order):
    ask = Asker()
    assert {name: ask(name) for name in order} == {"a": "?", "b": "?", "c": "?", "e": "e?d", "f": "?"}


def test_an_answer_is_kept_until_a_file_that_it_rests_on_changes():
    ask = Asker()
    ask("e")
    assert ask.ledger.reads == set("abcde")
    ask.computed.clear()
    ask.queries.forget({"f"})
    ask("e")
    assert ask.computed == []
    ask.queries.forget({"c"})
    ask("e")
    assert ask.computed == ["e", "a", "b", "c"]
