"""Is box i the subject of a relationship with box j? And how likely does a caption start from box i?"""

from relclassifier.loss import Targets, average_precision, classifier_loss
from relclassifier.model import MAX_ATTRIBUTES, Boxes, ClassifierConfig, Predictions, RelationClassifier

__all__ = [
    "MAX_ATTRIBUTES",
    "Boxes",
    "ClassifierConfig",
    "Predictions",
    "RelationClassifier",
    "Targets",
    "average_precision",
    "classifier_loss",
]
