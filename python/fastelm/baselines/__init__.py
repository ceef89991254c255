"""Networks trained by backpropagation, in plain NumPy, to compare an ELM against."""

from ._estimators import CNNClassifier, MLPClassifier, MLPRegressor

__all__ = ["CNNClassifier", "MLPClassifier", "MLPRegressor"]
