import runpy
from pathlib import Path

import numpy as np

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "fit_style.py"))


def test_a_sampled_picture_counts_only_towards_the_precision_of_its_own_fact():
    rows = [  # whether "at night" is stated, whether it is true, and what the picture was sampled for
        (True, True, ()),
        (True, False, ()),
        (False, True, ()),
        (True, True, ["at night", "silhouette"]),
        (True, False, ["at night"]),
        (False, True, ["at night"]),
        (True, True, ["silhouette"]),
    ]
    examples = [SCRIPT["Example"](None, None, False, {"at night"} if true else set(), why) for _, true, why in rows]
    stated, right = np.array([row[:2] for row in rows]).T
    found = SCRIPT["counts"](examples, "at night", stated, right)
    assert found._asdict() == {"right": 2, "stated": 4, "recalled": 1, "true": 2}
