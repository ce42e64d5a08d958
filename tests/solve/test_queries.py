from torchlint.solve.graph.nodes import Unknown
from torchlint.solve.graph.queries import MOST_STEPS, SPENT, Queries


def test_a_question_that_rests_on_itself_is_unknown_there():
    queries = Queries()
    inner = queries.ask("a", lambda: [queries.ask("a", list)])
    assert [type(one) for one in inner] == [Unknown]
    assert queries.ask("a", list) is inner


def test_a_spent_budget_gives_only_what_is_known_until_it_is_renewed():
    queries = Queries()
    answers = [queries.ask(number, int) for number in range(MOST_STEPS + 1)]
    assert answers == [0] * MOST_STEPS + [SPENT]
    assert queries.ask(0, float) == 0
    queries.renew_budget()
    assert queries.ask(MOST_STEPS, str) == ""
