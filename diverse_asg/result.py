"""What captioning returns, and its JSON form."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from diverse_asg.errors import InputError, explain
from diverse_asg.graph import Graph
from diverse_asg.io.files import check_version
from diverse_asg.text import tokenize

VERSION = 1
Role = Literal["object", "attribute", "relation", "picture"]


@dataclass(frozen=True)
class Word:
    """A word, and the node that it speaks of.

    `objects` holds one id for an object or an attribute of it, the subject's and the object's for a relation,
    and none for the picture as a whole.
    """

    word: str
    role: Role
    objects: tuple[str, ...]


@dataclass(frozen=True)
class Caption:
    text: str
    score: float
    graph: Graph
    alignment: tuple[Word, ...] = ()
    confidence: float | None = None  # an estimate of the chance that it is true
    edited: bool = False  # whether a person wrote or changed it
    steered: bool | None = None  # whether its graph was given to the decoder, or found for it afterwards

    @property
    def words(self) -> list[str]:
        return tokenize(self.text)

    def to_dict(self) -> dict[str, Any]:
        alignment = [{"word": word.word, "role": word.role, "objects": list(word.objects)} for word in self.alignment]
        flags = ({} if self.steered is None else {"steered": self.steered}) | ({"edited": True} if self.edited else {})
        scores = {"score": round(self.score, 4)}
        if self.confidence is not None:
            scores["confidence"] = round(self.confidence, 3)
        return {"text": self.text, **scores, "graph": self.graph.to_dict(), "alignment": alignment, **flags}


@dataclass(frozen=True)
class Diversity:
    """Of the best five captions. Self-CIDEr and mBLEU-4 are undefined for a single one."""

    div1: float
    div2: float
    self_cider: float | None
    mbleu4: float | None


@dataclass(frozen=True)
class Result:
    image: str
    width: int
    height: int
    captions: tuple[Caption, ...]
    diversity: Diversity
    notes: tuple[str, ...] = ()
    sha256: str | None = None  # of the photo's file, by which `diverse-asg caption` knows it again

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "image": self.image,
            "width": self.width,
            "height": self.height,
            "captions": [caption.to_dict() for caption in self.captions],
            "diversity": {name: value and round(value, 4) for name, value in asdict(self.diversity).items()},
            "notes": list(self.notes),
            **({"sha256": self.sha256} if self.sha256 else {}),
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any], source: str = "result") -> Result:
        check_version(content.get("version"), VERSION, source)
        try:
            return _RESULT.validate_python(content)
        except ValidationError as error:
            raise InputError(f"{source}: {explain(error)}") from None


_RESULT = TypeAdapter(Result)
