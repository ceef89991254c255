"""Raw text as sparse rows: hashed words, pairs of words and runs of letters, weighted by TF-IDF."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np

from .._record import Fields, Record
from .._types import Array
from .sampling import row_numbers, runs, sample_rows
from .tables.cells import composed, is_missing

MAX_TERMS = 1 << 17  # a linear model has a coefficient for each, and for each class
# Saved models depend on these: each kind of term has so many hashes, and these settings.
_HASHES_PER_KIND = 1 << 29
_TERM_KINDS = (
    {"ngram_range": (1, 2), "token_pattern": r"\w+"},
    {"analyzer": "char_wb", "ngram_range": (4, 4)},
)
_SAMPLED_TEXTS = 100_000  # a term that so many lack is too rare to count
_TEXTS_PER_PIECE = 2048
_TEXTS_TO_RECOGNISE = 64  # if so many have no letter, they are numbers


def is_text(X: Any) -> bool:
    """Return whether X is a flat sequence of texts, and not one of numbers as text."""
    is_a_list = isinstance(X, list | tuple)
    if not (is_a_list or len(getattr(X, "shape", ())) == 1 or hasattr(type(X), "to_pylist")):
        return False
    if hasattr(type(X), "columns") or hasattr(type(X), "__dask_graph__"):
        return False
    if is_a_list and X and isinstance(X[0], list | tuple | dict | np.ndarray):
        return False
    if isinstance(X, np.ndarray) and X.dtype.kind not in "OUT":
        return False
    filled = (cell for cell in as_cells(X) if isinstance(cell, str) and cell.strip())
    return any(any(map(str.isalpha, cell)) for cell in islice(filled, _TEXTS_TO_RECOGNISE))


def as_cells(X: Any) -> list[Any]:
    """Return a flat sequence of any library as a list."""
    return list(X) if isinstance(X, list | tuple) else np.asarray(X, object).tolist()


def read_texts(X: Any) -> list[str]:
    """Return each of a sequence's texts. A gap is an empty one, and anything else is refused."""
    if isinstance(X, str | bytes) or np.ndim(X[:1] if isinstance(X, list | tuple) else X) != 1:
        raise ValueError("This model reads text, so X must be a list of strings")
    texts = []
    for row, cell in enumerate(as_cells(X)):
        if not isinstance(cell, str):
            if np.ndim(cell) or not is_missing(cell):
                raise ValueError(f"X holds text, but row {row} is {type(cell).__name__}")
            cell = ""
        texts.append(cell)
    if not texts:
        raise ValueError("X has no rows: 0 sample(s) while a minimum of 1 is required.")
    return texts


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Holds the hashes of the terms that count, in rising order. No term itself is kept."""

    hashes: Array
    weights: Array  # the inverse document frequency of each

    @classmethod
    def learn(cls, texts: Sequence[str], max_terms: int = MAX_TERMS) -> Self:
        """Return the vocabulary of the commonest terms, without those that only one text has."""
        sampled = row_numbers(sample_rows(len(texts), _SAMPLED_TEXTS), len(texts))
        sample = [texts[i] for i in sampled]
        hashes: Array = np.zeros(0, np.int64)
        counts: Array = np.zeros(0)
        for run in runs(len(sample), _TEXTS_PER_PIECE):
            piece_hashes = _term_counts(sample[run]).indices
            hashes, positions = np.unique(np.append(hashes, piece_hashes), return_inverse=True)
            counts = np.bincount(positions, np.append(counts, np.ones(len(piece_hashes))))
            hashes, counts = _commonest(hashes, counts, 8 * max_terms)
        if not len(hashes):
            raise ValueError("X holds text with no words in it")
        n_shared = int(np.count_nonzero(counts > 1))
        hashes, counts = _commonest(hashes, counts, min(n_shared or len(counts), max_terms))
        return cls(hashes, 1 + np.log((1 + len(sample)) / (1 + counts)))

    def transform(self, texts: Sequence[str]) -> Any:
        """Return a CSR array with a row for each text, of length 1 unless it has no term."""
        from scipy.sparse import vstack
        from sklearn.preprocessing import normalize

        pieces = [self._weighted(texts[run]) for run in runs(len(texts), _TEXTS_PER_PIECE)]
        return normalize(vstack(pieces, format="csr"), copy=False)

    def terms_of(self, text: str) -> dict[int, str]:
        """Return the terms of one text that the vocabulary has, by their columns."""
        from sklearn.feature_extraction import FeatureHasher

        hasher = FeatureHasher(_HASHES_PER_KIND, input_type="string")
        terms_by_hash: dict[int, str] = {}
        for kind, vectorizer in enumerate(_vectorizers()):
            terms = vectorizer.build_analyzer()(_hashable(text))
            if terms:
                within_kind = hasher.transform([term] for term in terms).indices
                terms_by_hash.update(zip(kind * _HASHES_PER_KIND + within_kind, terms, strict=True))
        columns = np.flatnonzero(np.isin(self.hashes, list(terms_by_hash)))
        return {int(column): terms_by_hash[self.hashes[column]] for column in columns}

    def _weighted(self, texts: Sequence[str]) -> Any:
        """Return the TF-IDF of the texts as a CSR array, whose rows are not yet normalised."""
        from scipy.sparse import csr_array

        counts = _term_counts(texts)
        columns = np.searchsorted(self.hashes, counts.indices).clip(max=len(self.hashes) - 1)
        values = (1 + np.log(counts.data)) * self.weights[columns]
        values[self.hashes[columns] != counts.indices] = 0
        rows = csr_array((values, columns, counts.indptr), (len(texts), len(self.hashes)))
        rows.eliminate_zeros()
        return rows

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vocabulary):
            return NotImplemented
        same_hashes = np.array_equal(self.hashes, other.hashes)
        return same_hashes and np.array_equal(self.weights, other.weights)

    def __hash__(self) -> int:
        return len(self.hashes)

    def write(self) -> Fields:
        """Return the fields that a model file stores for the vocabulary."""
        return {"hashes": self.hashes, "weights": self.weights}

    @classmethod
    def read(cls, record: Record) -> Self:
        """Return the vocabulary that a model file's record describes."""
        hashes = record.array("hashes", None, dtype=np.int64)
        record.require((hashes[1:] > hashes[:-1]).all(), "hashes")
        return cls(hashes, record.array("weights", len(hashes), positive=True))


def _term_counts(texts: Sequence[str]) -> Any:
    """Return a CSR matrix with a column for each hash of each kind of term."""
    from scipy.sparse import hstack

    texts = [_hashable(text) for text in texts]
    return hstack([vectorizer.transform(texts) for vectorizer in _vectorizers()], "csr")


def _vectorizers() -> list[Any]:
    """Return a hashing vectoriser for each kind of term."""
    from sklearn.feature_extraction.text import HashingVectorizer

    plain = {"n_features": _HASHES_PER_KIND, "alternate_sign": False, "norm": None}
    return [HashingVectorizer(**plain, **kind) for kind in _TERM_KINDS]


def _hashable(text: str) -> str:
    """Return the text with its accents composed, and no lone surrogate, which has no UTF-8."""
    return composed(text).encode(errors="replace").decode()


def _commonest(hashes: Array, counts: Array, max_terms: int) -> tuple[Array, Array]:
    """Return the hashes and counts of at most `max_terms` commonest terms, in the same order."""
    kept = np.sort(np.argsort(-counts, kind="stable")[:max_terms])
    return hashes[kept], counts[kept]
