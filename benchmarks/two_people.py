"""Does the decoder use a box? python benchmarks/two_people.py FLICKR30K [--photos 40]

Of a test photo with two separate people, each reference that starts from one of them is cut to its first relation,
and rated with that person's box and with the other's. Both boxes are named "person", so only the box tells them apart.
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import torch

from diverse_asg import Captioner
from diverse_asg.data.readers import flickr30k
from diverse_asg.data.records import Annotation, Sample
from diverse_asg.decoders.lm.decoder import LmSceneDecoder
from diverse_asg.decoders.people import PEOPLE
from diverse_asg.evaluation.summary import summarise
from diverse_asg.runtime.device import tune_process
from diverse_asg.text import tokenize
from diverse_asg.vision.boxes import Box, as_boxes, iou, union
from diverse_asg.vision.scene import fractions_of

Case = tuple[list[str], Box, Box]  # a reference, its person's box, and the other's


def people_in(annotation: Annotation) -> list[tuple[int, Box]]:
    """Each single person's first word and box."""
    words = tokenize(annotation.text)
    mentions = (one for one in annotation.mentions if len(one.boxes) == 1 and words[one.start] in ("a", "the", "one"))
    return [(one.start, one.boxes[0]) for one in mentions if words[one.end - 1] in PEOPLE]


def cases(sample: Sample) -> Iterator[Case]:
    boxes = [box for annotation in sample.annotations for _, box in people_in(annotation)]
    for annotation in sample.annotations:
        for own in (box for start, box in people_in(annotation) if start == 0):
            others = [box for box in boxes if iou(as_boxes(own), as_boxes(box))[0, 0] < 0.2]
            end = annotation.mentions[:2][-1].end
            yield from ((tokenize(annotation.text)[:end], own, other) for other in others[:1])


@torch.inference_mode()
def log_likelihood(view: LmSceneDecoder, words: list[str], box: Box) -> float:
    tree, prompter = view.tree.fork(), view.prompter
    tokens = [token for word in prompter.spell(words) for token in word if token in prompter.spoken_ids]
    start = tree.add(view.shown, prompter.graph(["person"], [1], [], [box]).tokens)[-1]
    places = [start, *tree.add(start, tokens)][:-1]
    tree.run(adapted=True)
    return float(tree.next_tokens(places)[range(len(tokens)), [prompter.spoken_ids[t] for t in tokens]].sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=40)
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    tune_process()
    captioner = Captioner.load(cache=arguments.cache)

    def score(sample: Sample) -> dict[str, tuple[float, float]]:
        scene, won = captioner.see(str(sample.image)), []
        view = captioner.look(scene)
        assert isinstance(view, LmSceneDecoder)
        for words, *boxes in cases(sample):
            own, other = (log_likelihood(view, words, union(fractions_of(scene.photo, b, sample.size))) for b in boxes)
            won.append(own > other)
        return {"own_box": (100 * sum(won), len(won))}

    samples = (one for one in flickr30k.read(arguments.folder) if one.split == "test" and any(cases(one)))
    print(summarise(list(captioner.lanes.map(score, islice(samples, arguments.photos)))))


if __name__ == "__main__":
    main()
