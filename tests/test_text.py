import lemminflect
import pytest

from diverse_asg.io.files import read_json
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.text import agree_articles, plural, singular


@pytest.mark.parametrize(
    ("said", "agreed"),
    [
        ("", ""),
        ("a animal under a umbrella", "an animal under an umbrella"),
        ("a european in a uniform on a one-way street", "a european in a uniform on a one-way street"),
        ("a urban street with a unpaved path and a ugly urn", "an urban street with an unpaved path and an ugly urn"),
        ("an dog with an ukulele and an utensil", "a dog with a ukulele and a utensil"),
        ("a unidentified man on an unicycle", "an unidentified man on a unicycle"),
        ("a hourglass by an house", "an hourglass by a house"),
        ("a suv and a x-ray of a 8 ball", "an suv and an x-ray of an 8 ball"),
        ("a onion on an u-shaped sofa", "an onion on a u-shaped sofa"),
    ],
)
def test_articles_agree_with_the_next_sound(said, agreed):
    assert agree_articles(said.split()) == tuple(agreed.split())


@pytest.mark.parametrize(
    ("one", "many"),
    [
        ("dog", "dogs"),
        ("wine glass", "wine glasses"),
        ("puppy", "puppies"),
        ("woman", "women"),
        ("snowman", "snowmen"),
        ("bookshelf", "bookshelves"),
        ("human", "humans"),
        ("oasis", "oases"),
        ("bus", "buses"),
        ("camera lens", "camera lenses"),
        ("octopus", "octopuses"),
        ("species", "species"),
        ("snow", "snow"),
    ],
)
def test_singular_and_plural(one, many):
    assert (plural(one), plural(many), singular(many.split()[-1])) == (many, many, one.split()[-1])


def test_every_names_plural_is_the_dictionarys():
    heads = {name.split()[-1] for name, *_ in read_json(SHIPPED_MODEL / "names.json")["names"]}
    known = {head: lemminflect.getAllInflections(head, "NOUN").get("NNS", (head,)) for head in heads}
    wrong = {head for head, forms in known.items() if forms != (head,) and plural(head) not in forms}
    assert wrong == {"person", "pasta", "eucalyptus", "supernova"}  # where ours is the commoner form
