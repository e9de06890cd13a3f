"""The language model's searches, chosen on val."""

from diverse_asg.decoders.protocol import Search, Tuning

TUNING = Tuning(
    least_graphs=16,
    graphs_per_caption=1.6,
    attribute_odds=0.55,
    relation_odds=0.7,
    spare_captions=3,
    searches=(Search(beam=1, spread=1.0), Search(beam=1, top_p=0.8, spread=0.5), Search(beam=3, top_p=0.95)),
    drawn=Search(beam=3, keep=3, max_words=60, insist=True),
    unguided=(Search(beam=4, keep=4, max_words=18), Search(beam=8, top_p=0.8, max_words=18)),
)
