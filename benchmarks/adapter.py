"""Training the adapter beside `peft` with padded batches: python benchmarks/adapter.py STORE [--steps 6]

They take turns on the same captions, with the same rank, layers and picture tokens.
`peft` runs in fp32, or under bf16 autocast where ours does, and scores only the captions' own tokens.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from timing import timed
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from diverse_asg.data.store import Store
from diverse_asg.runtime.device import Runtime, tune_process
from diverse_asg.training.lm.task import AdapterTask, Picture
from diverse_asg.training.loop import Trainer
from diverse_asg.training.recipe import AdapterRecipe, load_recipe
from diverse_asg.vision.boxes import Box
from diverse_asg.vision.names import Names

IGNORED = -100


class Padded:
    def __init__(self, task: AdapterTask, runtime: Runtime) -> None:
        self.task, self.runtime, config = task, runtime, task.recipe.model
        whole: Any = transformers.Idefics3ForConditionalGeneration.from_pretrained(
            task.base.folder, dtype=torch.float32
        )
        whole.requires_grad_(False).to(runtime.device)
        self.embed, self.head = whole.get_input_embeddings(), whole.lm_head
        layers = "|".join(map(str, range(config.first_layer, whole.config.text_config.num_hidden_layers)))
        lora = peft.LoraConfig(r=config.rank, target_modules=rf"layers\.({layers})\.\w+\.\w+_proj")
        self.model = peft.get_peft_model(whole.model.text_model, lora).train()
        trained = [p for p in self.model.parameters() if p.requires_grad]
        self.optimizer = torch.optim.AdamW(trained, 1e-4, fused=True)

    def step(self, photos: list[int]) -> int:
        """Returns the number of captions."""
        task, rows, labels = self.task, [], []
        tensor = partial(torch.tensor, device=self.runtime.device)
        for at in photos:
            picture, overview, examples = task.examples(task.train[at], at)
            opening, prompter = self.embed(tensor(task.prompter.opening)), task.prompter

            def embed_box(box: Box, picture: Picture = picture) -> torch.Tensor:
                return task.box_embedder(picture.box_token(box), box, picture.tokens)

            for example in examples:
                shown, request = [picture.tokens], prompter.request(overview, None)
                if example.look and picture.look_tokens:
                    shown += [self.embed(tensor(prompter.between_pictures)), picture.look_tokens(example.look)]
                    request = prompter.close_request()
                tokens = *request, *example.prompt, *example.tokens
                text = [self.embed(tensor(token)) if isinstance(token, int) else embed_box(token) for token in tokens]
                rows.append(torch.cat([opening, *shown, torch.stack(text)]))
                after = [*example.tokens, task.prompter.end]
                labels.append(tensor([IGNORED] * (len(rows[-1]) - len(after)) + after))
        wanted = pad_sequence(labels, True, IGNORED)
        with self.runtime.autocast():
            hidden = self.model(inputs_embeds=pad_sequence(rows, True), use_cache=False).last_hidden_state
            loss = F.cross_entropy(self.head(hidden[wanted != IGNORED]), wanted[wanted != IGNORED])
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        loss.item()  # waits for a GPU
        return len(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--steps", type=int, default=6)
    parser.add_argument("--batch", type=int, help="photos a step, in place of the recipe's")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="auto")
    arguments = parser.parse_args()
    tune_process()
    store, recipe = Store(arguments.store), load_recipe(AdapterRecipe, "lm")
    runtime, size = Runtime.choose(arguments.device, arguments.precision), arguments.batch or recipe.train.batch
    with tempfile.TemporaryDirectory() as folder:
        task = AdapterTask(store, recipe, Path(folder), runtime, None, Names.load(store.folder, store.lexicon))
    ours, theirs = Trainer(task, recipe.train, runtime), Padded(task, runtime)

    def our_step(photos: list[int]) -> float:
        return float(ours.step(torch.tensor(photos), torch.tensor(photos)))

    turns = []
    for step in range(1 + arguments.steps):
        photos = [at % len(task.train) for at in range(step * size, (step + 1) * size)]
        for at in photos:
            task.pictures(task.train[at])
        turns.append((timed(our_step, photos)[0], *timed(theirs.step, photos)))
    our_time, their_time, captions = map(sum, zip(*turns[1:], strict=True))
    print(f"ours in {runtime.precision}: {captions / our_time:.2f} captions a second")
    print(f"peft: {captions / their_time:.2f}; ours is {their_time / our_time:.2f} times as fast")


if __name__ == "__main__":
    main()
