"""Fit scikit-learn's handwritten digits with no tuning."""

import time

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from fastelm import fit

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

start = time.perf_counter()
model = fit(X, y, random_state=0)
seconds = time.perf_counter() - start

print(model)
print(f"test accuracy {model.score(X_test, y_test):.3f}, fitted in {seconds:.2f} s")
