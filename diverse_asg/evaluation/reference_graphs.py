"""Decodes the graphs of reference captions. The decoder gets their boxes and structure, and none of their words."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from diverse_asg.captioner import Captioner
from diverse_asg.data.records import ParsedCaption, Record
from diverse_asg.data.store import Store
from diverse_asg.decoders.lstm.nodes import GraphBatch, NodeRow, lay_out
from diverse_asg.decoders.lstm.search import Searcher
from diverse_asg.decoders.protocol import CaptionRequest, Search
from diverse_asg.graph import Graph, GraphObject, Relation
from diverse_asg.io.console import progress
from diverse_asg.metrics.ngrams import Words
from diverse_asg.options import MAX_WORDS, Options
from diverse_asg.pipeline.limits import limits_for
from diverse_asg.text import detokenize, tokenize
from diverse_asg.training.lstm.examples import caption_nodes
from diverse_asg.vision.regions import RegionTable

GRAPHS_AT_ONCE = 96
References = Sequence[tuple[Record, list[ParsedCaption]]]
Decode = Callable[[References], list[Words]]  # one caption for each reference, in order


def from_store(searcher: Searcher, store: Store, beam: int, detector_boxes: bool, photos: References) -> list[Words]:
    """The LSTM needs only the stored regions."""

    def graph(record: Record, caption: ParsedCaption) -> tuple[list[NodeRow], RegionTable]:
        regions = store.regions_of(record)
        if not searcher.config.graph:
            return lay_out([0] * (record.proposal_count - 1), []), regions[: record.proposal_count]
        nodes, rows = caption_nodes(caption)
        return nodes, regions[[pair[detector_boxes] for pair in rows]]

    graphs = [graph(record, caption) for record, captions in photos for caption in captions]
    order = sorted(range(len(graphs)), key=lambda at: len(graphs[at][0]))
    said: list[Words] = [()] * len(graphs)
    with progress("decoding", len(graphs), "graphs") as advance:
        for first in range(0, len(order), GRAPHS_AT_ONCE):
            batch = order[first : first + GRAPHS_AT_ONCE]
            found = searcher.say(GraphBatch.pad([graphs[at] for at in batch]), Search(beam, insist=True))
            for at, sentences in zip(batch, found, strict=True):
                said[at] = sentences[0].words
            advance(len(batch))
    return said


def from_photos(captioner: Captioner, store: Store, beam: int, detector_boxes: bool, photos: References) -> list[Words]:
    """The language model, or a server, looks at the photo itself."""

    def say(photo: tuple[Record, list[ParsedCaption]]) -> list[Words]:
        record, captions = photo
        scene, graphs = captioner.see(str(record.image)), []
        boxes = [scene.pixels(box) for box in store.regions_of(record)["box"]]
        for caption in captions:
            objects = tuple(
                GraphObject(id=str(at), box=boxes[entry.rows[detector_boxes]], attributes=len(entry.attributes))
                for at, entry in enumerate(caption.objects)
            )
            relations = tuple(Relation(subject=str(a), object=str(b)) for a, b in caption.links)
            graphs.append(captioner.box_names(scene).graph(Graph(objects=objects, relations=relations)))
        search, taught = Search(beam, max_words=MAX_WORDS, insist=True), captioner.judge.taught
        requests = [CaptionRequest(one, search, limits_for(scene, one, Options(), taught)) for one in graphs]
        found = captioner.look(scene).say(requests)
        return [tokenize(detokenize(sentences[0].words)) if sentences else () for sentences in found]

    said: list[Words] = []
    with progress("decoding", len(photos), "photos") as advance:
        for own in captioner.lanes.map(say, photos):
            said += own
            advance(1)
    return said
