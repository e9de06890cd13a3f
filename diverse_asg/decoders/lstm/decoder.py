"""ASG2Caption as a `Decoder`. Its searches were chosen on val."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby, islice

from diverse_asg.decoders.lstm.nodes import GraphBatch, NodeRow, lay_out
from diverse_asg.decoders.lstm.search import Searcher
from diverse_asg.decoders.protocol import CaptionRequest, Search, Sentence, Tuning, Writer, nodes_of
from diverse_asg.graph import Graph
from diverse_asg.metrics.ngrams import Words
from diverse_asg.photo import Photo
from diverse_asg.vision.boxes import Box, union
from diverse_asg.vision.scene import RegionTable, Scene, fractions_of

TUNING = Tuning(
    least_graphs=30,
    graphs_per_caption=3,
    attribute_odds=1.0,
    relation_odds=1.0,
    spare_captions=4,
    searches=(Search(beam=2, keep=2, max_words=18), Search(beam=4, keep=4), Search(beam=8, keep=8)),
    drawn=Search(beam=5, keep=3, max_words=60, insist=True),
    unguided=(Search(beam=24, top_p=0.9, max_words=16),),
    offers_unguided=False,
    error_pattern=r"\bit 's|\ba large body$",
)
GRAPHS_AT_ONCE = 64


class LstmDecoder:
    writer: Writer | None = None
    kind = "lstm"
    revision: str | None = None

    def __init__(self, searcher: Searcher) -> None:
        self.searcher, self.tuning = searcher, TUNING

    def encode_image(self, scene: Scene) -> LstmState:
        return LstmState(self.searcher, scene)

    def verifier(self, photo: Photo) -> None:
        return None


class LstmState:
    verifier = None

    def __init__(self, searcher: Searcher, scene: Scene) -> None:
        self.searcher, self.scene = searcher, scene

    def generate(self, requests: Sequence[CaptionRequest], seed: int = 0) -> list[list[Sentence]]:
        generated = []
        for (search, is_free), alike in groupby(requests, lambda request: (request.search, request.graph is None)):
            while batch := list(islice(alike, GRAPHS_AT_ONCE)):
                graphs = self._picture(len(batch)) if is_free else self._tensors([r.graph for r in batch if r.graph])
                generated += self.searcher.generate(graphs, search, seed, [request.limits for request in batch])
        return generated

    def rate(self, captions: Sequence[Words]) -> list[list[float]]:
        return self.searcher.log_probabilities(self._picture(1), captions)

    def _picture(self, times: int) -> GraphBatch:
        return GraphBatch.pad([unlinked(self.searcher, self.scene.regions)] * times)

    def _tensors(self, graphs: Sequence[Graph]) -> GraphBatch:
        """A box that several graphs share is described once."""
        scene, rows, laid_out = self.scene, dict[Box, int](), []
        for graph in graphs:
            places = []
            for node in nodes_of(graph):
                ends = [graph.objects[at].box for at in node.objects] or [(0, 0, scene.width, scene.height)]
                places.append(rows.setdefault(union(ends) if len(ends) > 1 else ends[0], len(rows)))
            laid_out.append((lay_out([entry.attributes for entry in graph.objects], graph.links), places))
        regions = scene.describe(fractions_of(scene.photo, list(rows)))
        return GraphBatch.pad([(nodes, regions[places]) for nodes, places in laid_out])


def unlinked(searcher: Searcher, regions: RegionTable) -> tuple[list[NodeRow], RegionTable]:
    """The input that asks for any caption of `regions[0]`. A decoder trained without graphs also gets the others."""
    regions = regions[:1] if searcher.config.graph else regions
    return lay_out([0] * (len(regions) - 1), []), regions
