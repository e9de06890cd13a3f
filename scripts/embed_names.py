"""Embeds a model folder's names.json in both backbones: python scripts/embed_names.py FOLDER

Run it after changing the list. The shipped one takes a quarter of an hour on one core.
"""

import argparse
from pathlib import Path

from safetensors.numpy import save

from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.io.files import read_json, write_bytes
from diverse_asg.models.backbone import Backbone
from diverse_asg.models.text_towers import TextTower
from diverse_asg.runtime.device import Runtime
from diverse_asg.text import agree_articles
from diverse_asg.vision.names import LIST, VECTORS, pack


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    lexicon, content, runtime = Lexicon.load(folder), read_json(folder / LIST), Runtime.choose()
    texts = [" ".join(agree_articles(f"a photo of a {name}".split())) for name, *_ in content["names"]]
    encoder, detector = (TextTower(Backbone.find(b.name, ""), runtime) for b in (lexicon.encoder, lexicon.detector))
    tensors = pack("encoder", encoder.embed(texts))
    for part in content.keys() & {"kinds", "types"}:
        tensors |= pack(part, encoder.embed([prompt for prompts in content[part].values() for prompt in prompts]))
    write_bytes(folder / VECTORS, save(tensors | pack("detector", detector.embed(texts))))


if __name__ == "__main__":
    main()
