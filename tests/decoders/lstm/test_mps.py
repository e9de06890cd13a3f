import pytest
from torch.utils._python_dispatch import TorchDispatchMode

from diverse_asg.decoders.lstm.search import Searcher
from diverse_asg.decoders.protocol import Search


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.names.add(operator.overloadpacket.__name__.rstrip("_"))
        return operator(*arguments, **options or {})


@pytest.mark.parametrize("search", [Search(3, keep=2, max_words=4), Search(3, top_p=0.9, max_words=4)])
def test_a_search_in_fixed_shapes_says_the_same_without_what_mps_lacks(make_model, lexicon, batch, cpu, search):
    shrinking, fixed = (Searcher(make_model(), lexicon, cpu) for _ in range(2))
    fixed.capture = True  # runs to the last step, and copies out the rows that are left
    with Operators() as used:
        said = [searcher.say(batch, search) for searcher in (shrinking, fixed)]
    first, second = ([[sentence.words for sentence in graph] for graph in found] for found in said)
    assert first == second
    assert "topk" in used.names and "index_copy" not in used.names
