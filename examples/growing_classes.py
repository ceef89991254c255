"""Learns classes one after another on frozen embeddings, and forgets none of the earlier ones."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split

import fastelm

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
backbone = PCA(32, random_state=0).fit(X)  # stands in for any pretrained network
Z, Z_test = backbone.transform(X), backbone.transform(X_test)

model = fastelm.ELMClassifier(2000, alpha=10, random_state=0).prepare(Z)  # needs no labels
for new in np.arange(10).reshape(5, 2):
    lesson = np.isin(y, new)
    model.partial_fit(Z[lesson], y[lesson])  # the earlier classes' rows are never shown again
    known, first = y_test <= new.max(), y_test <= 1
    print(
        f"after {new}: {model.score(Z_test[known], y_test[known]):.3f} on all classes so far, "
        f"{model.score(Z_test[first], y_test[first]):.3f} on the first two"
    )

at_once = fastelm.ELMClassifier(2000, alpha=10, random_state=0).prepare(Z).partial_fit(Z, y)
print("the same model as from all classes at once:", np.array_equal(model.coef_, at_once.coef_))
