"""How the pipeline gets the best from the language model. docs/results.md says how the weights were fitted."""

from diverse_asg.decoders.protocol import Search, Tuning

TUNING = Tuning(
    least_graphs=24,
    graphs_per_caption=2.4,
    attribute_odds=0.55,
    relation_odds=0.7,
    spare_captions=3,
    searches=(Search(beam=1, spread=1.0), Search(beam=1, top_p=0.8, spread=0.5), Search(beam=3, top_p=0.95)),
    drawn=Search(beam=3, keep=3, max_words=60, insist=True),
    expected=Search(beam=12, top_p=0.8, max_words=18),
    weights={
        # What people would say.
        "consensus": 4.2,
        "agreement": 0.8,
        "odd_length": -0.07,
        "support": 0.05,
        "subject": 0.3,
        # What is true.
        "fluency": 0.45,
        "likelihood": 0.3,
        "weakest_noun": 0.33,
        "wrong_colours": -0.5,
        "counts": -0.2,
        "wrong_counts": -0.15,
        "wrong_kind": -0.6,
        "fillers": -0.03,
        "viewpoints": -0.8,
        "caution": 0.5,
        "bare": -0.25,
        "slips": -0.6,
        "match": 7.0,
    },
    novelty=6.3,
    slips="",
    confidence={
        "bias": 1.0,
        "fluency": 0.93,
        "likelihood": 0.33,
        "length": -0.085,
        "weakest_noun": 0.67,
        "wrong_colours": -0.63,
        "counts": -0.51,
        "fillers": -0.06,
        "viewpoints": -0.6,
        "slips": -0.26,
        "subject": 1.45,
    },
)
