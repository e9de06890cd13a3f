"""How the pipeline gets the best from the LSTM."""

from diverse_asg.decoders.protocol import Search, Tuning

TUNING = Tuning(
    least_graphs=48,
    graphs_per_caption=3,
    attribute_odds=1.0,
    relation_odds=1.0,
    spare_captions=10,
    searches=(Search(beam=2, keep=2), Search(beam=8, keep=8)),
    drawn=Search(beam=5, keep=3, max_words=60, insist=True),
    expected=Search(beam=48, top_p=0.9, max_words=18),
    # From a regression of CIDEr-D on val, with more weight on what readers mind: slips, and nouns that were not seen.
    weights={
        "fluency": 0.05,
        "agreement": 0.4,
        "consensus": 5.5,
        "support": 0.13,
        "length": 0.008,
        "odd_length": -0.015,
        "curt": -0.1,
        "slips": -1.0,
        "unusual": -0.06,
        "match": 5.0,
    },
    novelty=3.1,
    slips=r"\bit 's|\ba large body$",
    confidence={"bias": 0.0},
)
