"""The classifier as Python sees it. The command does without scikit-learn, which is slow to load."""

from sklearn.base import BaseEstimator, ClassifierMixin

from fslkit.apply.classifier.learner import Learner


class Classifier(Learner, ClassifierMixin, BaseEstimator):
    """`Classifier().fit("examples").predict("photos")`. It works in scikit-learn's pipelines and searches.

    Pictures are paths, folders, PIL images, arrays, tensors or a torch Dataset.

    model: the name of a frozen model, a model, a run or its folder.
    framing: "whole" shows the model all of each picture, and "crop" its middle square.
    transductive: let the queries inform each other. Otherwise no label depends on the other queries.
    unknown: the label for a query that is far from every class. Without it, the nearest class is given.
    bands, limits: for multi-band, 16-bit and float pictures. See `Reader`.
    """
