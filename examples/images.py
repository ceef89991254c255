"""Fit scikit-learn's digits as 8 x 8 images, which `fit` gives to an LRF-ELM."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastelm

digits = load_digits()
X, X_test, y, y_test = train_test_split(digits.images, digits.target, random_state=0)

model = fastelm.fit(X, y, random_state=0)
print(model)
print(f"{model.coef_.shape[1]} features, test accuracy {model.score(X_test, y_test):.3f}")
