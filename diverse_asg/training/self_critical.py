"""Self-critical training: of a graph's beam, the captions with the higher CIDEr-D are made likelier."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from diverse_asg.boxes import Array
from diverse_asg.lexicon import END, PAD, Lexicon
from diverse_asg.metrics.cider import Frequencies, cider_d
from diverse_asg.metrics.ngrams import Words
from diverse_asg.model.decoder import Asg2Caption
from diverse_asg.model.nodes import GraphBatch
from diverse_asg.model.search import Search, Speaker
from diverse_asg.training.batches import LENGTHS, Batches, Indices
from diverse_asg.training.caption_task import CaptionTask
from diverse_asg.training.examples import MAX_WORDS, Origin
from diverse_asg.training.recipe import SelfCritical
from diverse_asg.world import World

OWN_TENSORS = 2 + len(GraphBatch._fields)


class _Pictured:
    """The whole captions that have a photo, each with the others of that photo."""

    def __init__(self, split: Batches, lexicon: Lexicon) -> None:
        examples = split.examples[(split.examples["proposals"] > 0) & (split.examples["origin"] == Origin.WHOLE)]
        self.batches = Batches(examples, split.regions, split.mix, split.graph, len(lexicon.nouns), split.node_step)
        self.words = [[lexicon.words[id] for id in row if id not in (PAD, END)] for row in examples["words"]]
        self.by_photo: dict[int, list[Words]] = defaultdict(list)
        for photo, words in zip(examples["first_row"], self.words, strict=True):
            self.by_photo[photo].append(words)

    def graphs(self, indices: Indices, random: Generator) -> GraphBatch:
        return GraphBatch(*self.batches.make(indices, random, training=False)[4:])

    def references(self, index: int) -> tuple[Words, list[Words]]:
        """The graph's own caption, and all of its photo's."""
        return self.words[index], self.by_photo[self.batches.examples["first_row"][index]]


class SelfCriticalTask:
    """Each step also takes a batch of the first stage, which keeps the decoder fluent and its samples varied."""

    def __init__(
        self, first: CaptionTask, model: Asg2Caption, settings: SelfCritical, frequencies: Frequencies
    ) -> None:
        self.first, self.model, self.settings, self.frequencies = first, model, settings, frequencies
        self.train, self.val = _Pictured(first.train, first.lexicon), _Pictured(first.val, first.lexicon)
        self.search = Search(settings.beam, settings.beam, max_words=MAX_WORDS - 1)

    def batches(self, steps: int, size: int, random: Generator, world: World) -> Iterator[tuple[Tensor, ...]]:
        epoch, own = self.train.batches.epoch(steps, size, random), random.spawn(world.size)[world.rank]
        for indices, usual in zip(epoch, self.first.batches(steps, 2 * size, random, world), strict=True):
            yield *self._explore(indices[world.rank :: world.size], own), *usual

    def _explore(self, indices: Indices, random: Generator) -> tuple[Tensor, ...]:
        """The beams' words, how much better each is than its beam's mean, and its graph."""
        graphs, lexicon = self.train.graphs(indices, random), self.first.lexicon
        words = torch.full((len(indices), self.search.keep, MAX_WORDS), PAD)
        advantages = torch.zeros(words.shape[:2])
        for row, sentences in enumerate(self._speaker(self.model).say(graphs, self.search)):
            rewards = self.rewards([sentence.words for sentence in sentences], *self.train.references(indices[row]))
            advantages[row, : len(sentences)] = torch.from_numpy(rewards - rewards.mean())
            for place, sentence in enumerate(sentences):
                words[row, place, : len(sentence.words) + 1] = torch.tensor([*lexicon.encode(sentence.words), END])
        length = LENGTHS[np.searchsorted(LENGTHS, int((words != PAD).sum(-1).max()))]
        repeated = (tensor.repeat_interleave(self.search.keep, dim=0) for tensor in graphs)
        return words.flatten(0, 1)[:, :length], advantages.flatten(), *repeated

    def rewards(self, captions: list[Words], own: Words, references: list[Words]) -> Array:
        """The graph's own caption rewards obedience, and all the photo's captions reward truth."""
        obedience, truth = (cider_d(captions, among, self.frequencies) for among in ([own], references))
        unsaid = self.first.lexicon.heads.difference(*references)
        invented = np.array([len(unsaid.intersection(words)) for words in captions])
        return obedience + self.settings.photo_weight * truth - self.settings.invention_weight * invented

    def _speaker(self, model: Asg2Caption) -> Speaker:
        return Speaker(model, self.first.lexicon, self.first.runtime, capture=False)

    def loss(self, model: nn.Module, *batch: Tensor) -> Tensor:
        words, advantages, *graphs = batch[:OWN_TENSORS]
        likelihoods = model(GraphBatch(*graphs), words, self.first.runtime.dtype).log_probabilities.sum(1)
        gain = (advantages * likelihoods / (words != PAD).sum(1).clamp_min(1)).mean()
        return self.settings.likelihood_weight * self.first.loss(model, *batch[OWN_TENSORS:]) - gain

    def validate(self, model: Asg2Caption) -> float:
        """Minus the mean reward of the best beam."""
        speaker, random, rewards = self._speaker(model), np.random.default_rng(0), []
        for indices in self.val.batches.in_order(128):
            with torch.autocast(self.first.runtime.device.type, enabled=False):
                said = speaker.say(self.val.graphs(indices, random), self.search)
            for index, (best, *_) in zip(indices, said, strict=True):
                rewards.append(self.rewards([best.words], *self.val.references(index)))
        return -float(np.mean(rewards))

    def save(self, model: Asg2Caption) -> None:
        self.first.save(model)
