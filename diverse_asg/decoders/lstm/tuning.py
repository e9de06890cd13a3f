"""How the pipeline gets the best from the LSTM. docs/results.md says how the weights were fitted."""

from diverse_asg.decoders.protocol import Search, Tuning

TUNING = Tuning(
    least_graphs=30,
    graphs_per_caption=3,
    attribute_odds=1.0,
    relation_odds=1.0,
    spare_captions=4,
    searches=(Search(beam=2, keep=2, max_words=18), Search(beam=4, keep=4), Search(beam=8, keep=8)),
    drawn=Search(beam=5, keep=3, max_words=60, insist=True),
    expected=Search(beam=24, top_p=0.9, max_words=16),
    weights={
        # What people would say.
        "consensus": 5.5,
        "agreement": 0.4,
        "support": 0.13,
        "length": 0.008,
        "odd_length": -0.015,
        "curt": -0.1,
        "unusual": -0.06,
        "subject": 0.15,
        # What is true.
        "fluency": 0.45,
        "likelihood": 0.17,
        "weakest_noun": 0.2,
        "wrong_colours": -0.3,
        "wrong_counts": -0.1,
        "slips": -1.0,
        "match": 5.0,
    },
    novelty=3.7,
    slips=r"\bit 's|\ba large body$",
    confidence={
        "bias": 3.95,
        "fluency": 2.16,
        "likelihood": 0.88,
        "length": -0.24,
        "weakest_noun": 0.99,
        "wrong_colours": -0.59,
        "slips": -0.22,
        "subject": 0.75,
    },
)
