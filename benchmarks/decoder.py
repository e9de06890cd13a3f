"""Times the LSTM alone, on any device: python benchmarks/decoder.py STORE [--model DIR] [--device cuda]

It needs a store with the model's words, and neither the backbones nor the photos.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from timing import typical

from diverse_asg.data.store import Store
from diverse_asg.decoders.lstm.network import load_lstm
from diverse_asg.decoders.lstm.nodes import GraphBatch
from diverse_asg.decoders.lstm.search import Searcher
from diverse_asg.decoders.protocol import Search
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.runtime.device import Runtime, tune_process
from diverse_asg.runtime.world import World
from diverse_asg.training.loop import Trainer
from diverse_asg.training.lstm.examples import build_examples, caption_nodes
from diverse_asg.training.lstm.task import CaptionTask
from diverse_asg.training.recipe import CaptionerRecipe

TRAINING_BATCH = 128


def time_decoding(store: Store, model: Path, runtime: Runtime, repeats: int) -> None:
    searcher = Searcher(load_lstm(model, store.lexicon), store.lexicon, runtime)
    graphs = [
        (nodes, store.regions_of(record)[[row for row, _ in rows]])
        for record in store.records("val")
        for nodes, rows in map(caption_nodes, record.captions)
        if len(nodes) <= 16
    ]
    for count in (1, 30, 512):
        batch = GraphBatch.pad(graphs[:count])
        took = 1000 * typical(partial(searcher.generate, batch, Search(beam=5)), repeats)
        print(f"  decode {len(batch.role):3} graphs at beam 5: {took:7.1f} ms, {took / len(batch.role):.2f} ms a graph")


def time_training(store: Store, model: Path, runtime: Runtime, repeats: int) -> None:
    recipe = CaptionerRecipe(model=load_lstm(model, store.lexicon).config)
    examples = build_examples(store.records("val"), store.lexicon, augment=False)
    with tempfile.TemporaryDirectory() as folder:
        data = store.regions, store.lexicon, store.word_vectors
        task = CaptionTask(recipe, examples, examples, *data, Path(folder), runtime)
    trainer = Trainer(task, recipe.train, runtime)
    batches = list(task.batches(range(repeats), TRAINING_BATCH, np.random.default_rng(0), World()))
    took = typical(lambda: float(sum(trainer.step(*batch) for batch in batches)), repeats) / len(batches)
    print(f"  a training step of {TRAINING_BATCH}: {1000 * took:.1f} ms, {TRAINING_BATCH / took:.0f} captions a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()
    tune_process()
    store, runtime = Store(options.store), Runtime.choose(options.device, options.precision)
    on_cuda = runtime.device.type == "cuda"
    device = torch.cuda.get_device_name() if on_cuda else f"{runtime.device}, {torch.get_num_threads()} threads"
    print(f"{device}, {runtime.precision}")
    time_decoding(store, options.model, runtime, options.repeats)
    time_training(store, options.model, runtime, options.repeats)


if __name__ == "__main__":
    main()
