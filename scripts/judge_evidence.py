"""The evidence that the judge is fitted on. Each photo's is kept in a work folder, so a stopped run goes on."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from diverse_asg import Captioner
from diverse_asg.decoders.lm.adapter import load_adapter
from diverse_asg.decoders.lm.decoder import LmDecoder
from diverse_asg.decoders.protocol import Decoder
from diverse_asg.io.console import progress
from diverse_asg.io.files import write_bytes
from diverse_asg.options import Options
from diverse_asg.photo import load_photo
from diverse_asg.pipeline import evidence
from diverse_asg.pipeline.box_names import naming_evidence
from diverse_asg.pipeline.evidence import Evidence
from diverse_asg.vision.boxes import Box

Tables = dict[str, Evidence]  # by photo; each has a row for each of its `texts`


class EvidenceCache:
    """Photos are named by their paths within `data`."""

    def __init__(self, captioner: Captioner, data: Path, work: Path) -> None:
        self.captioner, self.data, self.work = captioner, data, work
        self.own, self.of_base = captioner.choice.digest, str(captioner.decoder.revision)

    def pools(self, photos: Iterable[str]) -> Tables:
        """Of the model's own candidates."""
        return self._gather(f"{self.own}/pools", self._pool, dict.fromkeys(photos, ()))

    def naming(self, boxes: Mapping[str, Sequence[Box]]) -> Tables:
        """Of the names that are tried for each box, in fractions. `box` has each row's box, by its position."""

        def compute(photo: Path, _: Sequence[str]) -> Evidence:
            scene, table = self.captioner.see(photo), Evidence()
            for at, box in enumerate(boxes[photo.relative_to(self.data).as_posix()]):
                tried, found = naming_evidence(scene, self.captioner.encode_image(scene).verifier, box)
                texts = np.array([scene.names.words[name] for name in tried])
                table = evidence.extended(table, found | {"texts": texts, "box": np.full(len(tried), at)})
            return table

        return self._gather(f"{self.of_base}/naming", compute, dict.fromkeys(boxes, ()))

    def regions(self, photos: Iterable[str]) -> Tables:
        return self._gather(f"{self.of_base}/regions", self._regions, dict.fromkeys(photos, ()))

    def plain(self, sentences: Mapping[str, Sequence[str]]) -> Tables:
        """What a decoder without a verifier has to go by."""
        return self._gather(f"{self.own}/plain", self._plain, sentences)

    def verified(self, sentences: Mapping[str, Sequence[str]], grid: int | None = None) -> Tables:
        """With a `grid`, the pictures are seen at no more than that size."""
        decoder = self.captioner.decoder
        if grid:
            adapter, base = load_adapter(self.captioner.folder, None)
            adapter.config = adapter.config.model_copy(update={"grid": min(grid, adapter.config.grid)})
            decoder = LmDecoder(adapter, base, self.captioner.vision.runtime, self.work / "towers")
        return self._gather(f"{self.of_base}/verified{grid or ''}", partial(self._verified, decoder), sentences)

    def _gather(
        self, kind: str, compute: Callable[[Path, Sequence[str]], Evidence], jobs: Mapping[str, Sequence[str]]
    ) -> Tables:
        tables = Tables()
        with progress(f"gathering {Path(kind).name}", len(jobs), "photos") as advance:
            found = self.captioner.scheduler.map(partial(self._table, kind, compute), jobs.items())
            for photo, table in zip(jobs, found, strict=True):
                tables[photo] = table
                advance(1)
        return tables

    def _table(
        self, kind: str, compute: Callable[[Path, Sequence[str]], Evidence], job: tuple[str, Sequence[str]]
    ) -> Evidence:
        photo, sentences = job
        path = self.work / kind / f"{photo}.npz"
        if not (path.exists() and set(np.load(path)["texts"].tolist()).issuperset(sentences)):
            table = {"texts": np.array(sentences)} | compute(self.data / photo, sentences)
            np.savez(file := io.BytesIO(), allow_pickle=False, **table)
            write_bytes(path, file.getvalue())
        return dict(np.load(path))

    def _pool(self, photo: Path, _: Sequence[str]) -> Evidence:
        candidates, pool = self.captioner.candidates(self.captioner.see(photo), Options())
        return pool.evidence | {"texts": np.array([one.text for one in candidates]), "likeness": pool.likeness}

    def _regions(self, photo: Path, _: Sequence[str]) -> Evidence:
        scene, verifier = self.captioner.see(photo), self.captioner.decoder.verifier(load_photo(photo))
        assert verifier
        regions = [*scene.named.regions[1:], *scene.named.doubtful]
        nouns = np.array([evidence.region_noun(region, scene.names) for region in regions], str)
        return {"texts": nouns} | (evidence.region_evidence(verifier, scene.names, regions) if regions else {})

    def _plain(self, photo: Path, sentences: Sequence[str]) -> Evidence:
        scene, said = self.captioner.see(photo), list(map(evidence.spoken_words, sentences))
        by_decoder = evidence.decoder_evidence(self.captioner.encode_image(scene), said)
        return evidence.wording_evidence(said) | evidence.naming_evidence(scene, said) | by_decoder

    def _verified(self, decoder: Decoder, photo: Path, sentences: Sequence[str]) -> Evidence:
        verifier = decoder.verifier(load_photo(photo))
        assert verifier
        return evidence.verifier_evidence(verifier, self.captioner.vision.names, sentences)
