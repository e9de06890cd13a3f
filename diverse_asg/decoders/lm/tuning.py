"""How the pipeline gets the best from the language model."""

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
    weights={"consensus": 5.0, "likelihood": 0.3, "slips": -1.0, "curt": -0.1, "match": 5.0},
    novelty=3.1,
    slips="",
    confidence={"bias": 0.0},
)
