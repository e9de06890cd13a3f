import numpy as np
import pytest
import tiny
import torch
import transformers
from PIL import Image

from diverse_asg.models import owlvit, siglip
from diverse_asg.models.backbone import Backbone
from diverse_asg.photo import load_photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.vision.boxes import WHOLE, as_boxes
from diverse_asg.vision.detector import Detections, soft_labels

PHOTO = load_photo(tiny.draw(1)[0])


def normalised(tower):
    pixels = np.asarray(PHOTO.image.resize((64, 64), Image.Resampling.BICUBIC)) / 255
    return torch.tensor((pixels - tower.mean) / tower.std).permute(2, 0, 1)[None].float()


@pytest.mark.parametrize(
    ("device", "precision", "cosine"),
    [
        ("cpu", "fp32", 0.99999),
        ("cpu", "bf16", 0.99),
        pytest.param("cpu", "int8", 0.995, marks=pytest.mark.int8),
        pytest.param("cuda", "fp32", 0.99999, marks=pytest.mark.cuda),
        pytest.param("cuda", "bf16", 0.99, marks=pytest.mark.cuda),
    ],
)
def test_the_whole_box_gives_siglips_own_embedding(backbones, precision, cosine, device):
    ours = siglip.Siglip(Backbone.find(backbones[0], ""), Runtime.choose(device, precision))
    whole, part = ours.pool(ours.encode([PHOTO])[0], as_boxes([WHOLE, (0, 0, 0.3, 0.3)]))
    theirs = transformers.SiglipModel.from_pretrained(backbones[0]).vision_model(normalised(siglip.TOWER))
    assert whole @ torch.nn.functional.normalize(theirs.pooler_output)[0].detach().numpy() > cosine
    assert not np.allclose(whole, part, atol=1e-3)


def test_the_detector_matches_transformers(backbones, store, cpu):
    ours = owlvit.OwlVit(Backbone.find(backbones[1], ""), store.lexicon, cpu).detect([PHOTO])[0]
    model = transformers.OwlViTForObjectDetection.from_pretrained(backbones[1]).requires_grad_(False)
    grid = model.image_embedder(normalised(owlvit.TOWER))[0]
    logits = model.class_predictor(grid.flatten(1, 2), torch.from_numpy(store.lexicon.queries)[None])[0][0]
    order = logits.amax(1).argsort(descending=True)
    centre, size = model.box_predictor(grid.flatten(1, 2), grid)[0, order].chunk(2, dim=1)
    assert np.allclose(ours.scores, logits[order].sigmoid().numpy() * store.lexicon.noun_weights, atol=1e-4)
    assert np.allclose(ours.boxes, torch.cat([centre - size / 2, centre + size / 2], 1).clamp(0, 1), atol=1e-4)


def test_a_box_gets_the_labels_of_the_detections_that_it_overlaps():
    boxes = as_boxes([(0, 0, 0.5, 0.5), (0.01, 0, 0.5, 0.5), (0.1, 0.1, 0.2, 0.2), (0.6, 0.6, 0.9, 0.9)])
    found = Detections(boxes, np.array([[0.9, 0], [0.8, 0], [0.5, 0], [0, 0.4]], np.float32))
    assert soft_labels(found, boxes[[0, 3]])[0][:, 0].tolist() == [0, 1]
