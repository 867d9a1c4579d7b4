import pytest

from ferrule.models.local.tiny.clues import numbers, with_fractions


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (".5 and −4 and 2e3", [0.5, -4, 2000]),
        ("1,200.5 or 1/2", [1200.5, 0.5]),
        ("twenty-five, two hundred and six, a dozen", [25, 206, 12]),
        ("1.5 million, three thousand four hundred", [1_500_000, 3400]),
        ("one and two, seat B52", [1, 2]),
        ("9" * 30, [10**30 - 1]),
    ],
)
def test_a_number_is_taken_whole(text, values):
    assert [clue.value for clue in with_fractions(text, numbers(text))] == values
