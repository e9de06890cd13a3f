"""One reader a published layout. Each takes a path and yields `Sample`s."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from diverse_asg.data.readers import coco, flickr30k, karpathy, own, visual_genome
from diverse_asg.data.records import Sample
from diverse_asg.errors import InputError

READERS: dict[str, Callable[[Path], Iterator[Sample]]] = {
    "flickr30k": flickr30k.read,
    "flickr30k-text": flickr30k.read_without_photos,
    "coco": coco.read,
    "coco-entities": coco.read_entities,
    "karpathy": karpathy.read,
    "visual-genome": visual_genome.read,
    "folder": own.read_folder,
    "text": own.read_captions,
}


@dataclass(frozen=True)
class Source:
    kind: str
    path: Path

    @classmethod
    def parse(cls, argument: str) -> Source:
        """`KIND:PATH`; a bare folder is the user's own."""
        kind, _, path = argument.partition(":")
        if kind not in READERS:
            if not Path(argument).is_dir():
                raise InputError(f"{argument}: expected a folder or KIND:PATH, with KIND one of {', '.join(READERS)}")
            kind, path = "folder", argument
        if not Path(path).expanduser().exists():
            raise InputError(f"{path}: no such file or folder")
        return cls(kind, Path(path).expanduser().resolve())

    def notes(self) -> Iterator[str]:
        """What `samples` passes over that the user may have meant to be read."""
        if self.kind == "folder":
            yield from (f"{self.path}: {text}" for text in own.folder_notes(self.path))

    def samples(self) -> Iterator[Sample]:
        try:
            yield from READERS[self.kind](self.path)
        except InputError:
            raise
        except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{self.path}: not laid out as {self.kind} is published ({error!r})") from None
