"""`train captioner --from`: going on from a trained model, on any store that was made with the same backbones."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from diverse_asg.data.store import Store
from diverse_asg.decoders.checkpoint import ADAPTER, CLASSIFIER, ModelChoice, choose_model, holds
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.lm.adapter import load_adapter
from diverse_asg.decoders.lstm.network import Asg2Caption, load_lstm
from diverse_asg.errors import InputError
from diverse_asg.io.console import note
from diverse_asg.io.files import write_bytes
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.pipeline.full_graph import load_classifier, save_classifier
from diverse_asg.pipeline.judge_files import WEIGHTS_FILE, TaughtWords
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.world import World
from diverse_asg.text import singular
from diverse_asg.training.lm.task import AdapterTask
from diverse_asg.training.loop import Trainer
from diverse_asg.training.lstm.examples import build_examples
from diverse_asg.training.lstm.task import CaptionTask
from diverse_asg.training.recipe import AdapterRecipe, CaptionerRecipe
from diverse_asg.training.run_folder import Run, open_folder
from diverse_asg.vision import names
from diverse_asg.vision.scene import RegionTable

FEW_PHOTOS = 500


def warn_if_tiny(store: Store) -> None:
    if (count := sum(counts.get("train", 0) for counts in store.counts.values())) < FEW_PHOTOS:
        note(
            f"warning: {count} photos are too few to train a decoder from nothing; "
            "to teach the shipped one your words, add --from shipped"
        )


def teach(
    store: Store,
    start: ModelChoice,
    recipe: AdapterRecipe | CaptionerRecipe,
    folder: Path,
    runtime: Runtime,
    cache: Path | None,
) -> float:
    """Writes the decoder into `folder`, with the other parts of `start` that are not the shipped ones.

    The recipe's sizes give way to those of `start`.
    """
    lexicon = Lexicon.load(start.folder)
    if store.lexicon.revisions != lexicon.revisions:
        raise InputError(f"{store.folder}: was prepared with other backbones than {start.folder}")
    if isinstance(recipe, AdapterRecipe) != (start.part == ADAPTER):
        raise InputError("--config is a recipe for another kind of decoder than --from")
    if folder.resolve() == start.folder.resolve():
        raise InputError(f"{folder}: is the model to go on from; choose a new --output")
    # A few dozen photos may have sent none to val.
    val = "val" if any(counts.get("val") for counts in store.counts.values()) else "train"
    known_names, frequencies = names.Names.load(start.folder, lexicon), Frequencies.load(start.folder)
    task: AdapterTask | CaptionTask
    if isinstance(recipe, AdapterRecipe):
        adapter, base = load_adapter(start.folder, recipe.base if "base" in recipe.model_fields_set else None)
        if adapter.bridge:
            raise InputError(
                f"{start.folder}: an adapter with a bridge captions, but cannot be taught; use --from shipped"
            )
        adapter.config = adapter.config.model_copy(update={"close_looks": recipe.model.close_looks})
        recipe = recipe.model_copy(update={"model": adapter.config, "base": base.name})
        task = AdapterTask(store, recipe, folder, runtime, cache, known_names, val, adapter)
        taught = lexicon
    else:
        taught, old = _with_new_words(lexicon, store), load_lstm(start.folder, lexicon)
        recipe = recipe.model_copy(update={"model": old.config})
        learn, check = (build_examples(store.records(split), taught, split == "train") for split in ("train", val))
        no_vectors = np.zeros((len(taught.words), 0), np.float32)
        task = CaptionTask(recipe, learn, check, _relabelled(store, taught), taught, no_vectors, folder, runtime)
        _take_over(old, task.model)
    state = open_folder(start.part, taught, frequencies, folder, runtime)
    if World.join().leads:
        if not holds(folder, CLASSIFIER) and start.classifier_folder != choose_model(None).folder:
            save_classifier(load_classifier(start.classifier_folder, lexicon), lexicon, folder)
        for table in () if start.is_shipped else (names.LIST, names.VECTORS, WEIGHTS_FILE):
            if (start.folder / table).exists():
                write_bytes(folder / table, (start.folder / table).read_bytes())
        meanings = _meanings(store, known_names, frequencies)
        TaughtWords(meanings=TaughtWords.load(start.folder).meanings | meanings).save(folder)
    run = Run(state, f"{store.fingerprint} from {start.digest}", recipe)
    return Trainer(task, recipe.train, runtime).fit(run)


def _meanings(store: Store, known_names: names.Names, frequencies: Frequencies) -> dict[str, str]:
    """For each unknown noun that captions start from, the name that most of their pictures get."""
    votes = defaultdict[str, Counter[str]](Counter)
    for record in (record for record in store.records("train") if record.image):
        seen = known_names.overview(store.regions_of(record)["feature"][0]).names[:1]
        for noun in {singular(c.words[c.objects[0].noun[-1]]) for c in record.captions if c.objects}:
            if seen and known_names.find([noun]) is None and noun not in frequencies.counts:
                votes[noun].update(seen)
    return {noun: own.most_common(1)[0][0] for noun, own in votes.items()}


def _with_new_words(lexicon: Lexicon, store: Store) -> Lexicon:
    captions = [caption for record in store.records("train") for caption in record.captions]
    new = [word for word in Counter(word for c in captions for word in c.words) if word not in lexicon.word_ids]
    heads = {c.words[at] for c in captions for at in (len(c.words) - 1, *(entry.noun[-1] for entry in c.objects))}
    return replace(lexicon, words=(*lexicon.words, *new), heads=lexicon.heads | (heads & set(new)))


def _relabelled(store: Store, lexicon: Lexicon) -> RegionTable:
    """The store's regions, with their soft labels among the model's nouns."""
    if store.lexicon.noun_fingerprint == lexicon.noun_fingerprint:
        return store.regions
    regions = np.array(store.regions)
    labels = np.array([lexicon.noun_ids.get(noun, -1) for noun in store.lexicon.nouns])[regions["labels"]]
    regions["labels"], regions["label_scores"] = labels.clip(0), regions["label_scores"] * (labels >= 0)
    return regions


@torch.no_grad()
def _take_over(old: Asg2Caption, new: Asg2Caption) -> None:
    """The rows of new words keep their fresh start."""
    grown = new.state_dict()
    for key, tensor in old.state_dict().items():
        grown[key][: len(tensor)] = tensor
