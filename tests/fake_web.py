"""What the page's tests need in place of a model: a captioner that answers at once, and results of it."""

import json
import threading
from dataclasses import replace
from types import SimpleNamespace

import tiny

from diverse_asg.graph import Chosen, Graph
from diverse_asg.io.paths import sha256_of
from diverse_asg.result import Caption, Diversity, Result, Word
from diverse_asg.text import agree_articles

REGIONS = [
    {"id": "r1", "box": [5, 10, 70, 100], "name": "cup"},
    {"id": "r2", "box": [85, 10, 150, 100], "name": "<b>spoon</b>"},
    {"id": "r3", "box": [25, 45, 50, 70], "name": "logo"},
    {"id": "scene", "box": [0, 0, 160, 120]},
]
NOUNS = {"r1": "cup", "r2": "spoon", "r3": "logo"}
CUP, SPOON, BIG = "a cup", "a spoon beside a cup", "a big cup beside a spoon"


def say(graph, prefix="", link="near"):
    """Leaves out every box but the first that has no arrow."""
    words = [Word(prefix, "picture", ())] * bool(prefix)
    for index, entry in enumerate(graph.objects):
        if index and not any(index in pair for pair in graph.links):
            continue
        phrase = agree_articles(["a", *["big"] * entry.attributes, entry.label or NOUNS.get(entry.id, "thing")])
        words += [Word(link, "picture", ())] * bool(index) + [Word(word, "object", (entry.id,)) for word in phrase]
    text = " ".join(word.word for word in words)
    return Caption(
        text, 0.5, graph.model_copy(update={"chosen": Chosen(text=text, of=graph.fingerprint)}), tuple(words), 0.826
    )


def suggestions(prefix="", subject=None):
    """They say "beside" where a drawn graph gives "near", as another beam would."""
    cup, spoon = ({"id": region["id"], "box": region["box"]} for region in REGIONS[:2])
    cup["label"] = subject
    graphs = [
        {"objects": [cup]},
        {"objects": [spoon, cup], "relations": [{"subject": "r2", "object": "r1"}]},
        {"objects": [cup | {"attributes": 1}, spoon], "relations": [{"subject": "r1", "object": "r2"}]},
    ]
    return tuple(say(Graph.from_dict(graph), prefix, "beside") for graph in graphs)


class FakeCaptioner:
    """Records what it is asked, and is as slow as a test wants: it answers only while `free` is set."""

    def __init__(self):
        self.said, self.options, self.loads = [], [], 0
        self.varies = False  # whether each seed adds captions of its own
        self.busy, self.free = threading.Event(), threading.Event()
        self.free.set()

    def load(self):
        self.loads += 1
        return self

    def see(self, photo):
        assert self.free.wait(60)
        return SimpleNamespace(width=photo.width, height=photo.height, decoder_states={})

    def graph(self, scene):
        return Graph.from_dict({"objects": REGIONS})

    def caption(self, scene, graph=None, **options):
        self.options.append(options)
        prefix = options.get("prefix", "")
        if graph:
            self.said.append(graph)
            self.busy.set()
            assert self.free.wait(60)
        subject = options.get("subject")
        captions = (say(graph.with_subject(subject), prefix),) if graph else suggestions(prefix, subject)
        if self.varies and not graph:
            captions += suggestions(f"take {options['seed']}")[:2]
        unnamed = [entry.id for entry in graph.objects if not (entry.label or entry.id in NOUNS)] if graph else []
        notes = tuple(f"<i>{name}</i> has no name" for name in unnamed) if graph else ("<i>a guess</i>",)
        return Result("upload", 160, 120, captions, Diversity(0.5, 0.75, 0.8, 0.1), notes)


def write_results(folder, confidences):
    """Of the photos 1.png, 2.png and so on, with keys that this release does not know."""
    (folder / "photos").mkdir()
    with (folder / "results.jsonl").open("w") as file:
        for number, confidence in enumerate(confidences, 1):
            tiny.draw(number)[0].save(photo := folder / (name := f"photos/{number}.png"))
            captions = tuple(replace(caption, confidence=confidence) for caption in suggestions())
            entry = Result(name, 160, 120, captions, Diversity(0.5, 0.75, 0.8, 0.1), (), sha256_of(photo)).to_dict()
            entry["captions"][1]["source"] = "ours"
            print(json.dumps(entry | {"path": name, "settings": {"avoid": ["red", "dog"]}, "id": 2**70}), file=file)
    return folder / "results.jsonl"


def entries(results):
    return [json.loads(line) for line in results.read_text("utf-8-sig").splitlines() if line.strip()]


def texts(results):
    return [[caption["text"] for caption in entry["captions"]] for entry in entries(results)]
