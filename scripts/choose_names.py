"""Lists candidates for names from WordNet 3.0: python scripts/choose_names.py WORDNET_FOLDER names.json

It needs the `train` extra and `wordfreq`, and gives about 21,000 candidates. A language model kept the quarter of them
that are everyday words, and added people's roles, parts of bodies and newer things; that is weights/names.json.
"""

import argparse
import copy
import json
import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from wordfreq import zipf_frequency

RATER = "HuggingFaceTB/SmolVLM-256M-Instruct"
GROUPS = {5: "animal", 6: "thing", 13: "food", 17: "place", 20: "plant"}  # WordNet's lexicographer files
MIN_ZIPF, MIN_ZIPF_IN_COMPOUND = 1.9, 2.5
SENSES = 4  # a word's later senses are too rare to be what people mean by it
MIN_SHARE = 0.1  # of a word's tagged uses must be of something that can be pictured
BATCH = 256


@dataclass(frozen=True)
class Synset:
    group: str | None
    lemmas: list[str]
    hypernym: str | None


def entries(path: Path) -> list[list[str]]:
    return [line.split("|")[0].split() for line in path.read_text().splitlines() if not line.startswith(" ")]


def read_synsets(folder: Path) -> dict[str, Synset]:
    synsets = {}
    for fields in entries(folder / "data.noun"):
        lemmas = fields[4 : 4 + 2 * int(fields[3], 16) : 2]
        group = None if "@i" in fields else GROUPS.get(int(fields[1]))  # "@i" marks a proper name
        common = [lemma.lower() for lemma in lemmas if lemma.islower() or group in ("animal", "food")]
        synsets[fields[0]] = Synset(group, common, fields[fields.index("@") + 1] if "@" in fields else None)
    return synsets


def pictured_shares(folder: Path) -> dict[str, float]:
    """By the sense-tagged corpus; smoothed, since most words are tagged a few times at most."""
    uses, pictured = Counter[str](), Counter[str]()
    for key, _, count in entries(folder / "cntlist.rev"):
        lemma, _, sense = key.partition("%")
        uses[lemma] += int(count)
        pictured[lemma] += int(count) * (sense[0] == "1" and int(sense[2:4]) in (3, *GROUPS))
    return {lemma: (pictured[lemma] + 2) / (uses[lemma] + 2) for lemma in uses}


def is_everyday(lemma: str) -> bool:
    words = re.split("[_-]", lemma)
    least = MIN_ZIPF if len(words) == 1 else MIN_ZIPF_IN_COMPOUND
    return len(words) <= 3 and all(len(w) > 2 and w.isalpha() and zipf_frequency(w, "en") >= least for w in words)


@torch.inference_mode()
def log_probabilities(names: list[str]) -> dict[str, float]:
    """How likely a language model finds each name after "A photo of the": word lists do not count compounds."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(RATER)
    whole = transformers.Idefics3ForConditionalGeneration.from_pretrained(RATER, dtype=torch.float32)
    model, head = whole.model.text_model, whole.lm_head
    opening = model(torch.tensor([tokenizer.encode("A photo of the", add_special_tokens=False)]), use_cache=True)
    first = head(opening.last_hidden_state[0, -1]).log_softmax(-1)
    by_length, scores = defaultdict(list), dict[str, float]()
    for name in names:
        tokens = tokenizer.encode(f" {name}", add_special_tokens=False)
        by_length[len(tokens)].append((name, tokens))
    for length, group in by_length.items():
        for start in range(0, len(group), BATCH):
            batch = group[start : start + BATCH]
            tokens = torch.tensor([ids for _, ids in batch])
            totals = first[tokens[:, 0]]
            if length > 1:
                cache = copy.deepcopy(opening.past_key_values)
                cache.batch_repeat_interleave(len(batch))
                rest = head(model(tokens[:, :-1], past_key_values=cache).last_hidden_state).log_softmax(-1)
                totals = totals + rest.gather(-1, tokens[:, 1:, None]).sum((1, 2))
            scores |= {name: total for (name, _), total in zip(batch, totals.tolist(), strict=True)}
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wordnet", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    synsets, shares = read_synsets(arguments.wordnet), pictured_shares(arguments.wordnet)
    senses = {}
    for lemma, _, count, *rest in entries(arguments.wordnet / "index.noun"):
        offsets = rest[-int(count) :][:SENSES]
        offset = next((at for at in offsets if synsets[at].group and lemma in synsets[at].lemmas), None)
        if offset and shares.get(lemma, 1) >= MIN_SHARE and is_everyday(lemma):
            senses[lemma] = offset
    scores = log_probabilities([lemma.replace("_", " ") for lemma in senses])
    priors = {lemma: scores[lemma.replace("_", " ")] + math.log(shares.get(lemma, 1)) for lemma in senses}
    names = []
    for lemma in sorted(priors, key=lambda lemma: -priors[lemma]):
        above, synset = [], synsets[senses[lemma]]
        while synset.hypernym:
            synset = synsets[synset.hypernym]
            above += [other.replace("_", " ") for other in synset.lemmas[:2]]
        about = {"group": synsets[senses[lemma]].group, "synset": senses[lemma], "above": above}
        names.append({"name": lemma.replace("_", " "), "prior": round(priors[lemma], 2), **about})
    arguments.output.write_text(json.dumps(names))


if __name__ == "__main__":
    main()
