"""The Abstract Scene Graph that every stage takes and returns: validated, frozen, with boxes in pixels."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from diverse_asg.errors import InputError, explain
from diverse_asg.io.files import read_json
from diverse_asg.text import clean_label

if TYPE_CHECKING:
    import networkx as nx

MAX_NODES = 64
MAX_GRAPHS = 1000  # in one file
MAX_FILE_BYTES = 16_000_000
Coordinate = Annotated[float, Field(allow_inf_nan=False)]
Probability = Annotated[float, Field(ge=0, le=1)]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class GraphObject(_Frozen):
    """`name` (our guess), `score` (its confidence) and `start` (how likely a caption starts here) steer nothing."""

    id: str = Field(min_length=1, max_length=200)
    box: tuple[Coordinate, Coordinate, Coordinate, Coordinate]
    attributes: int = Field(default=0, ge=0)
    score: Probability | None = None
    start: Probability | None = None
    name: str | None = Field(default=None, max_length=200)
    label: str | None = None  # what the caption must call it
    parts: tuple[tuple[Coordinate, Coordinate, Coordinate, Coordinate], ...] | None = None  # the boxes of a plural

    @field_validator("label")
    @classmethod
    def _clean(cls, label: str | None) -> str | None:
        return clean_label(label) if label and not label.isspace() else None

    @model_validator(mode="after")
    def _check_box(self) -> Self:
        x1, y1, x2, y2 = self.box
        if x2 <= x1 or y2 <= y1:
            raise ValueError(f"the box of {self.id!r} is inside out or empty; [x1, y1, x2, y2] needs x1 < x2, y1 < y2")
        return self


class Relation(_Frozen):
    subject: str
    object: str
    score: Probability | None = None


class Chosen(_Frozen):
    """The sentence that was chosen for a graph, among the many that it could give."""

    text: str = Field(max_length=2000)
    of: str = Field(max_length=64)  # a digest of the graph, the photo and the model, for which alone the text holds
    nodes: tuple[int, ...] = ()  # each word's
    scores: tuple[float, Probability] = (0, 0)  # the caption's score and confidence
    steered: bool | None = None


class Wording(_Frozen):
    """The options of `caption` that also hold for a drawn graph. `Options` checks their values."""

    avoid: tuple[str, ...] | str | None = None
    people: str | None = None
    subject: str | None = None
    prefix: str | None = None
    min_words: int | None = None
    max_words: int | None = None
    long: bool | None = None
    alt_text: bool | None = None
    tags: bool | None = None


class Graph(_Frozen):
    version: Literal[1] = 1
    objects: tuple[GraphObject, ...]
    relations: tuple[Relation, ...] = ()
    chosen: Chosen | None = None
    options: Wording | None = None  # that it was said with

    @field_validator("relations", mode="before")
    @classmethod
    def _null_is_none(cls, relations: Any) -> Any:
        return () if relations is None else relations

    @model_validator(mode="after")
    def _check_structure(self) -> Self:
        if not self.objects:
            raise ValueError("objects: a graph needs at least one")
        if self.node_count > MAX_NODES:
            raise ValueError(f"{self.node_count} nodes (objects, attributes and relations); the limit is {MAX_NODES}")
        ids = [entry.id for entry in self.objects]
        for index, name in enumerate(ids):
            if name in ids[:index]:
                raise ValueError(f"objects[{index}]: the id {name!r} is used twice")
        pairs = [(relation.subject, relation.object) for relation in self.relations]
        for index, pair in enumerate(pairs):
            for name in pair:
                if name not in ids:
                    raise ValueError(f"relations[{index}]: no object has the id {name!r}")
            if pair[0] == pair[1]:
                raise ValueError(f"relations[{index}]: links {pair[0]!r} to itself")
            if pair in pairs[:index]:
                raise ValueError(f"relations[{index}]: {pair[0]!r} is already linked to {pair[1]!r}")
        return self

    @property
    def node_count(self) -> int:
        return len(self.objects) + sum(entry.attributes for entry in self.objects) + len(self.relations)

    @property
    def links(self) -> list[tuple[int, int]]:
        """The relations, as positions in `objects`."""
        position = {entry.id: index for index, entry in enumerate(self.objects)}
        return [(position[relation.subject], position[relation.object]) for relation in self.relations]

    @property
    def start(self) -> GraphObject:
        return self.objects[start_index(len(self.objects), self.links)]

    @property
    def fingerprint(self) -> str:
        """Of all that steers a caption."""
        objects = [([round(edge, 2) + 0.0 for edge in e.box], e.attributes, e.label) for e in self.objects]
        return hashlib.sha256(json.dumps([objects, self.links]).encode()).hexdigest()[:8]

    def with_subject(self, label: str | None) -> Graph:
        """With this label on the object that a caption starts from, unless some object has it or that has its own."""
        if label is None or self.start.label or any(entry.label == label for entry in self.objects):
            return self
        labelled = (e.model_copy(update={"label": label}) if e is self.start else e for e in self.objects)
        return self.model_copy(update={"objects": tuple(labelled)})

    def clipped(self, width: int, height: int, source: str = "graph") -> Graph:
        """With every box cut to the picture. A box wholly outside it is an error."""
        if max(edge for entry in self.objects for edge in entry.box) <= 1 < min(width, height):
            raise InputError(f"{source}: every box lies within 0 to 1, but boxes are in pixels, here {width}x{height}")
        objects = []
        for entry in self.objects:
            x1, y1, x2, y2 = entry.box
            box = (max(x1, 0.0), max(y1, 0.0), min(x2, float(width)), min(y2, float(height)))
            if box[2] <= box[0] or box[3] <= box[1]:
                raise InputError(f"{source}: the box of {entry.id!r} lies outside the {width}x{height} picture")
            objects.append(entry.model_copy(update={"box": box}))
        return self.model_copy(update={"objects": tuple(objects)})

    @classmethod
    def from_dict(cls, content: Any, source: str = "graph") -> Graph:
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise InputError(f"{source}: {explain(error)}") from None

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def to_json(self) -> str:
        """One object or relation a line, for editing by hand."""
        content = self.to_dict()
        objects, relations = (",\n  ".join(map(json.dumps, content[key])) for key in ("objects", "relations"))
        more = "".join(f',\n "{key}": {json.dumps(content[key])}' for key in ("chosen", "options") if key in content)
        return f'{{"version": {self.version},\n "objects": [\n  {objects}],\n "relations": [\n  {relations}]{more}}}\n'

    @classmethod
    def from_networkx(cls, graph: nx.DiGraph) -> Graph:
        """Nodes carry `box` and may carry an object's other keys; edges may carry `score`."""
        keys = ("box", "attributes", "score", "start", "name", "label", "parts")
        objects = [
            {"id": name, **{key: node[key] for key in keys if key in node}} for name, node in graph.nodes.items()
        ]
        relations = [{"subject": a, "object": b, "score": score} for a, b, score in graph.edges(data="score")]
        return cls.from_dict({"objects": objects, "relations": relations})

    def to_networkx(self) -> nx.DiGraph:
        import networkx as nx

        graph = nx.DiGraph()
        for entry in self.objects:
            graph.add_node(entry.id, **entry.model_dump(exclude={"id"}, exclude_none=True))
        for relation in self.relations:
            graph.add_edge(
                relation.subject, relation.object, **relation.model_dump(include={"score"}, exclude_none=True)
            )
        return graph


def start_index(object_count: int, links: Iterable[tuple[int, int]]) -> int:
    """A caption starts from the first object that is nobody's object or, failing that, from the first."""
    targets = {target for _, target in links}
    return next((index for index in range(object_count) if index not in targets), 0)


def wording_of(graphs: Iterable[Graph]) -> dict[str, Any]:
    """The options that these graphs were saved with."""
    first, *others = [(graph.options or Wording()).model_dump(exclude_none=True) for graph in graphs] or [{}]
    if any(other != first for other in others):
        raise InputError("the graphs have different `options`; say each from a file of its own")
    return first


def read_graphs(path: Path) -> list[Graph]:
    """A file holds one graph or a list of them."""
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(
            f"{path}: {path.stat().st_size / 1e6:.0f} MB; the limit for graphs is {MAX_FILE_BYTES // 10**6}"
        )
    content = read_json(path)
    if not isinstance(content, list):
        return [Graph.from_dict(content, str(path))]
    if not 0 < len(content) <= MAX_GRAPHS:
        raise InputError(f"{path}: the list holds {len(content)} graphs; it must hold from 1 to {MAX_GRAPHS}")
    return [Graph.from_dict(entry, f"{path}: graph {number}") for number, entry in enumerate(content, 1)]
