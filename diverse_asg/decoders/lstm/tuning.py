"""The LSTM's searches, chosen on val."""

from diverse_asg.decoders.protocol import Search, Tuning

TUNING = Tuning(
    least_graphs=30,
    graphs_per_caption=3,
    attribute_odds=1.0,
    relation_odds=1.0,
    spare_captions=4,
    searches=(Search(beam=2, keep=2, max_words=18), Search(beam=4, keep=4), Search(beam=8, keep=8)),
    drawn=Search(beam=5, keep=3, max_words=60, insist=True),
    unguided=(Search(beam=24, top_p=0.9, max_words=16),),
    offers_unguided=False,
    slips=r"\bit 's|\ba large body$",
)
