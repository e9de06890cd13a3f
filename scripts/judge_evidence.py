"""The evidence that the judge is fitted on. Each photo's is kept in a work folder, so a stopped run goes on."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from diverse_asg import Captioner
from diverse_asg.io.files import write_bytes
from diverse_asg.options import Options
from diverse_asg.pipeline.evidence import Evidence, decoder_evidence, region_evidence, verifier_evidence
from diverse_asg.vision.scene import Scene


class EvidenceCache:
    """Each table has a row for each of its `texts`. Photos are named by their paths within `data`."""

    def __init__(self, captioner: Captioner, data: Path, work: Path) -> None:
        self.captioner, self.data, self.folder = captioner, data, work / captioner.choice.digest

    def gather(self, photo: str, sentences: Sequence[str], with_pool: bool) -> dict[str, Evidence]:
        """The tables `pool` (the model's own candidates), `regions` and `sentences` (those given)."""
        scenes: list[Scene] = []

        def table(name: str, compute: Callable[[Scene], Evidence], wanted: Sequence[str] = ()) -> Evidence:
            path = self.folder / f"{photo}.{name}.npz"
            if not path.exists() or (wanted and list(np.load(path)["texts"]) != list(wanted)):
                scenes[:] = scenes or [self.captioner.see(self.data / photo)]
                np.savez(file := io.BytesIO(), allow_pickle=False, **compute(scenes[0]))
                write_bytes(path, file.getvalue())
            return dict(np.load(path))

        tables = {"pool": table("pool", self._pool), "regions": table("regions", self._regions)} if with_pool else {}
        known = set(tables["pool"]["texts"].tolist()) if with_pool else set()
        if others := [sentence for sentence in sentences if sentence not in known]:
            tables["sentences"] = table("sentences", lambda scene: self._sentences(scene, others), others)
        return tables

    def _pool(self, scene: Scene) -> Evidence:
        candidates, pool = self.captioner.candidates(scene, Options())
        texts = [one.text for one in candidates]
        return pool.evidence | self._answers(scene, texts) | {"likeness": pool.likeness}

    def _regions(self, scene: Scene) -> Evidence:
        verifier, names = self.captioner.look(scene).verifier, [str(region.text) for region in scene.named.regions[1:]]
        return region_evidence(verifier, scene) | {"texts": np.array(names)} if verifier else {"texts": np.array([])}

    def _sentences(self, scene: Scene, sentences: Sequence[str]) -> Evidence:
        return decoder_evidence(self.captioner.look(scene), scene, sentences) | self._answers(scene, sentences)

    def _answers(self, scene: Scene, texts: Sequence[str]) -> Evidence:
        """Also where the model's present judge does not ask for them."""
        verifier = self.captioner.look(scene).verifier
        return (verifier_evidence(verifier, scene, texts) if verifier else {}) | {"texts": np.array(texts)}
