"""Words about people that no decoder may guess from looks."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile

from diverse_asg.text import COLOURS, FUNCTION_WORDS, singular


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


MEN, BOYS = _words("man men guy guys gentleman gentlemen father dad businessman groom"), _words("boy boys schoolboy")
WOMEN, GIRLS = _words("woman women lady ladies mother mom businesswoman"), _words("girl girls schoolgirl")
MALE = MEN | BOYS | _words("male males he his him himself son brother husband policeman fireman workman cameraman")
FEMALE = WOMEN | GIRLS | _words("female females she her herself daughter sister wife policewoman waitress actress")
PEOPLE = (MALE | FEMALE) - FUNCTION_WORDS | _words(
    """person persons people child children kid kids baby babies toddler toddlers adult adults teenager teenagers teen
    teens youth family couple crowd student students worker workers player players individual individuals tourist
    tourists soldier soldiers athlete athletes dancer dancers singer singers musician musicians skin complexion jockey
    skier skiers surfer surfers skateboarder skateboarders snowboarder snowboarders runner runners cyclist cyclists
    biker rider riders motorcyclist hiker hikers swimmer swimmers climber chef bride cowboy officer officers firefighter
    photographer guitarist drummer violinist ballerina gymnast wrestler wrestlers golfer astronaut fisherman vendor
    farmer doctor nurse teacher performer performers cheerleader cheerleaders referee batter catcher umpire clown diver
    skater skydiver beekeeper"""
)
GROUPS = _words("people couple family crowd")
# The searches ban these just before a person. `guesses_origin` finds any other colour afterwards.
SKIN_COLOURS = _words("white black brown")
_COMPLEXION = re.compile(r"\b(?:white|black|brown|yellow|dark|pale) (?:\w+ )?(?:faces?|skin)\b(?! (?:mask|paint))")
_SHADES = _words("dark darker light lighter pale tan tanned fair colored coloured toned complexioned")
_HAIR, _OF_CLOTHES = _words("blond blonde brunette redhead redheaded"), _words("haired bearded clad shirted suited")
# What `--people neutral` adds: words that give away a gender or an age.
GENDER_OR_AGE = _words(
    """child children kid kids baby babies infant infants toddler toddlers teen teens teenager teenagers teenage youth
    youths youngster youngsters adult adults elderly senior seniors young younger little aged grandmother grandfather
    grandma grandpa bride brides bridesmaid bridesmaids cowboy cowboys cowgirl ballerina ballerinas fisherman fishermen
    policemen firemen workmen businessmen schoolboys schoolgirls horseman waiter actor king queen prince princess
    boyfriend girlfriend dude lad lads gal hers mothers fathers babe babes hottie hunk bloke chap fella dudes gals lads
    lass damsel maiden mama mum mommy papa daddy moms dads granny aunt uncle niece nephew sons daughters sisters
    brothers husbands wives widow newborn tot preteen adolescent pensioner lord duke duchess emperor empress maid
    hostess stewardess heroine spokesman spokeswoman salesman saleswoman serviceman servicemen sportsman horsemen tomboy
    showgirl housewife grooms groomsmen"""
)
AGES = _words("young old older little elderly teenage small")
ORIGINS = _words(
    """asian asians oriental african africans african-american afro-american caucasian caucasians hispanic hispanics
    latino latinos latina latin arab arabs arabian arabic middle-eastern eastern european europeans ethnic ethnicity
    tribal native natives indigenous aboriginal foreign foreigner foreigners gypsy eskimo inuit skinned dark-skinned
    light-skinned fair-skinned american americans asian-american canadian mexican mexicans brazilian cuban jamaican
    peruvian colombian argentinian hawaiian british english scottish irish welsh french german germans dutch italian
    italians spanish portuguese greek swedish norwegian danish finnish swiss austrian belgian polish russian russians
    ukrainian turkish israeli palestinian iranian iraqi persian syrian afghan egyptian moroccan nigerian kenyan
    ethiopian somali indian indians pakistani bangladeshi nepalese tibetan mongolian chinese japanese korean koreans
    taiwanese thai vietnamese cambodian filipino indonesian malaysian australian maori muslim muslims islamic jew jews
    jewish hasidic christian christians catholic catholics orthodox mormon amish hindu hindus buddhist buddhists sikh
    sikhs religious monk monks nun nuns priest priests rabbi imam"""
)


def guesses_origin(words: Sequence[str]) -> bool:
    """Whether a caption gives a person a colour, an ethnicity, a nationality or a religion. "french fries" does not."""
    for at, word in enumerate(words):
        phrase = list(takewhile(lambda other: other not in FUNCTION_WORDS, words[at + 1 : at + 4]))
        if word in ORIGINS and (not phrase or not PEOPLE.isdisjoint(phrase)):
            return True
        if _colours_a_person(words, at):
            return True
    return bool(_COMPLEXION.search(" ".join(words))) and any(word in PEOPLE and word != "skin" for word in words)


def _colours_a_person(words: Sequence[str], at: int) -> bool:
    """Whether the word there is a colour or a shade in a person's noun phrase, or follows "a person is"."""
    parts = words[at].split("-")
    if parts[-1] in _OF_CLOTHES or (parts[-1] not in _SHADES and (COLOURS - _HAIR).isdisjoint(parts)):
        return False
    # "A black and white dog" is one phrase, but "a man in black and children" holds two.
    phrase: list[str] = []
    for word, after in pairwise([*words[at + 1 :], ""]):
        if word in FUNCTION_WORDS and (phrase or word != "and" or after in PEOPLE):
            break
        phrase.append(word)
    before = [word for word in words[:at] if word not in ("who", "that", "very")][-2:]
    is_predicate = len(before) == 2 and before[0] in PEOPLE and before[1] in ("is", "are", "looks", "appears")
    return not PEOPLE.isdisjoint([*phrase, *map(singular, phrase)]) or (is_predicate and not phrase)


def is_skin_colour(words: Sequence[str], following: str) -> bool:
    """Whether `following` would make a colour at the end of `words` a person's, as in "a black young man"."""
    return following in PEOPLE and not SKIN_COLOURS.isdisjoint(without_ages(words)[-1:])


def without_ages(words: Sequence[str]) -> list[str]:
    return [word for word in words if word not in AGES]
