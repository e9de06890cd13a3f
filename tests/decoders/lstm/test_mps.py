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
def test_a_search_uses_nothing_that_mps_lacks(make_model, lexicon, batch, cpu, search):
    with Operators() as used:
        assert any(Searcher(make_model(), lexicon, cpu).say(batch, search))
    assert "topk" in used.names and "index_copy" not in used.names
