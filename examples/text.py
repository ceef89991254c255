"""Classify made-up documents from their TF-IDF, which stays sparse throughout."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from fastelm import AutoELMClassifier

rng = np.random.default_rng(0)
topics = rng.integers(10, size=4000)
words = rng.zipf(1.2, (4000, 30)) % 20_000
words += 20_000 * (1 + topics[:, None]) * (rng.random(words.shape) < 0.2)  # each topic's jargon
documents = [" ".join(f"w{word}" for word in row) for row in words]

pipeline = make_pipeline(TfidfVectorizer(), AutoELMClassifier()).fit(
    documents[:3000], topics[:3000]
)
model, accuracy = pipeline[-1].estimator_, pipeline.score(documents[3000:], topics[3000:])
print(f"{model.n_features_in_:,} columns, {model.loss_} loss: test accuracy {accuracy:.3f}")
