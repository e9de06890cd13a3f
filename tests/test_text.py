import pytest

from diverse_asg.text import agree_articles


@pytest.mark.parametrize(
    ("said", "agreed"),
    [
        ("", ""),
        ("a animal under a umbrella", "an animal under an umbrella"),
        ("a european in a uniform on a one-way street", "a european in a uniform on a one-way street"),
    ],
)
def test_articles_agree_with_the_next_sound(said, agreed):
    assert agree_articles(said.split()) == tuple(agreed.split())
