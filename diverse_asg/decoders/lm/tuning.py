"""The language model's searches, chosen on val."""

from diverse_asg.decoders.protocol import Search, Tuning

TUNING = Tuning(
    least_graphs=16,
    graphs_per_caption=1.6,
    attribute_odds=0.9,
    relation_odds=0.06,
    spare_captions=0,
    searches=(
        Search(beam=1),
        Search(beam=1, top_p=0.8, spread=0.5),
        Search(beam=3, top_p=0.95, insist=True, strict=True),
    ),
    drawn=Search(beam=3, keep=3, max_words=60, insist=True),
    unguided=(Search(beam=4, keep=4, max_words=18), Search(beam=7, top_p=0.7, max_words=18)),
    close=(Search(beam=1, max_words=14), Search(beam=2, top_p=0.6, max_words=14)),
    further=(Search(beam=1, max_words=10), Search(beam=2, top_p=0.7, max_words=10)),
    lone_share=0.4,
    requires_names=True,
)
