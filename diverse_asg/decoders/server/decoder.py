"""The user's server as a `Decoder`. It only writes: the local decoder still answers the judge's questions."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import count, islice

from diverse_asg.decoders.protocol import CaptionRequest, Decoder, DecoderState, Search, Sentence, Tuning, Writer
from diverse_asg.decoders.server.answers import Reply, sentence_of
from diverse_asg.decoders.server.choice import ServerChoice
from diverse_asg.decoders.server.client import ChatClient, data_url
from diverse_asg.decoders.server.prompt import prompt_for
from diverse_asg.errors import InputError, ServerError
from diverse_asg.metrics.ngrams import Words
from diverse_asg.models.verifier import Verifier
from diverse_asg.photo import Photo
from diverse_asg.runtime.scheduler import RequestPool, wait_for
from diverse_asg.vision.scene import Scene

SEARCH = Search(beam=1)
TUNING = Tuning(
    least_graphs=2,
    graphs_per_caption=1.5,
    attribute_odds=1.0,
    relation_odds=0.7,
    spare_captions=0,
    searches=(SEARCH,),
    drawn=SEARCH,
)
# A graph already makes its answer differ from the others. A search for samples has only its `top_p` for that.
STEERED_TEMPERATURE, STEERED_TOP_P = 0.5, 0.9


class ServerDecoder:
    tuning = TUNING
    writer: Writer | None = None

    def __init__(self, client: ChatClient, local: Decoder) -> None:
        self.client, self.local, self.kind, self.revision = client, local, local.kind, local.revision
        self.instruction, self.requests = client.server.instruction, RequestPool(client.server.requests)
        self._ranks = count()

    def encode_image(self, scene: Scene) -> ServerState:
        return ServerState(self, self.local.encode_image(scene), scene, next(self._ranks))

    def verifier(self, photo: Photo) -> Verifier | None:
        return self.local.verifier(photo)


class ServerState:
    """It is told a request's limits, but cannot be held to them."""

    def __init__(self, decoder: ServerDecoder, local: DecoderState, scene: Scene, rank: int) -> None:
        self.decoder, self.local, self.scene, self.rank = decoder, local, scene, rank

    @property
    def verifier(self) -> Verifier | None:
        return self.local.verifier

    @cached_property
    def picture(self) -> str:
        return data_url(self.scene.photo.image)

    def generate(self, requests: Sequence[CaptionRequest], seed: int = 0) -> list[list[Sentence]]:
        """Each sample is a request of its own, since most servers ignore or refuse `n`."""
        decoder, sends = self.decoder, list[Callable[[], Reply]]()
        counts = [1 if request.search.top_p is None else request.search.beam for request in requests]
        prompts = [prompt_for(decoder.instruction, self.scene, request) for request in requests]
        for request, text, times in zip(requests, prompts, counts, strict=True):
            top_p = request.search.top_p
            sampling = (STEERED_TEMPERATURE, STEERED_TOP_P) if top_p is None else (1.0, top_p)
            for _ in range(times):
                own_seed = zlib.crc32(f"{seed} {len(sends)}".encode()) >> 1  # a server's is a signed 32-bit number
                sends.append(partial(decoder.client.ask, self.rank, self.picture, text, own_seed, *sampling))
        try:
            replies = iter(wait_for([decoder.requests.submit(self.rank, send) for send in sends]))
        except ServerError:
            raise
        except InputError as error:
            raise InputError(f"{self.scene.name}: {error}") from None
        is_plain = decoder.instruction.is_shipped
        return [
            [sentence_of(reply, is_plain and not request.limits.options.long, text) for reply in islice(replies, times)]
            for request, text, times in zip(requests, prompts, counts, strict=True)
        ]

    def rate(self, captions: Sequence[Words]) -> list[list[float]]:
        return self.local.rate(captions)


def checked_client(server: ServerChoice) -> ChatClient:
    """The check has a thread of its own, since Ctrl-C on Windows does not end a wait on a socket."""
    client = ChatClient(server)
    wait_for([RequestPool(1).submit(0, client.check)])
    return client
