"""The words' logits. Each term that a paper lacks is marked as ours, and is in docs/papers.md."""

import pytest
import torch
from closeness import assert_close

from diverse_asg.decoders.lstm.config import ModelConfig
from diverse_asg.decoders.lstm.head import WordHead

WIDTH, WORDS, STEPS = 8, 5, 12


@pytest.mark.parametrize("soft_labels", [False, True])
def test_the_logits_are_eq_5(scramble, soft_labels):
    head = scramble(WordHead(ModelConfig(width=WIDTH, labels=soft_labels), WORDS))
    h, labels = torch.randn(2, STEPS, WIDTH)
    found, similarity = head(h, labels)
    assert similarity is None
    for t in range(STEPS):
        hidden = head.project(h[t])  # ours
        if soft_labels:
            hidden += head.label_gate(h[t]).sigmoid() * labels[t] / 2  # ours
        assert_close(found[t], head.words.weight @ hidden + head.words.bias)


@pytest.mark.parametrize("among", [None, torch.tensor([0, 2, 3])])
def test_the_fusion_constraint_is_ianr_eqs_19_to_22(scramble, among):
    head = scramble(WordHead(ModelConfig(width=WIDTH, labels=False, fusion_constraint=True), WORDS))
    h, listed = torch.randn(STEPS, WIDTH), slice(None) if among is None else among
    found, similarity = head(h, None, among)
    assert 0 < similarity.count_nonzero() < STEPS, "both sides of the threshold must be tried"
    for t in range(STEPS):
        w_1 = (head.words.weight @ head.project(h[t]) + head.words.bias)[listed]  # eq. 19; ours: the projection
        w_2 = (head.second.weight @ h[t] + head.second.bias)[listed]  # eq. 20
        assert_close(found[t], w_1 * w_2)  # eq. 21
        assert_close(float(similarity[t]), max(0.0, float(w_1 @ w_2 / (w_1.norm() * w_2.norm())) - 0.2))  # eq. 22
