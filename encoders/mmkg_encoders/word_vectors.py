"""Starting vectors for the words of a vocabulary: trained on the user's texts, or read from the user's file."""

import json
import logging
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from .cache import cached, file_hash, text_hash
from .errors import EncoderError
from .progress import progress
from .words import normal_form

log = logging.getLogger("mmkg")

# For its time, CBOW with a wide window and a high rate placed related entities closer than skip-gram did.
WORD2VEC = {"sg": 0, "window": 10, "negative": 5, "alpha": 0.1}
WORDS_TO_TRAIN_ON = 10_000_000  # over all epochs, which are kept within the next two bounds
MIN_EPOCHS, MAX_EPOCHS = 2, 30
LONGEST_SENTENCE = 10_000  # gensim ignores the words after these
FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
LEAST_COVERAGE = 0.05
GENSIM_ADVICE = f"In a clone of mmkg, run: scripts/install_gensim {shlex.quote(sys.executable)}"


def need_gensim(purpose: str) -> None:
    if not find_spec("gensim"):
        raise EncoderError(f"{purpose} needs gensim. {GENSIM_ADVICE}")


def word_vectors(
    documents: Sequence[list[str]], words: Sequence[str], *, dim: int, seed: int, file: Path | None = None
) -> np.ndarray:
    """float32 [word, width]. The width is `dim`, or with a word2vec, GloVe or fastText `file`, the file's own."""
    if not words:
        return np.zeros((0, dim), np.float32)
    if file is None and not find_spec("gensim"):
        log.warning(f"The word vectors start at random. word2vec would do better, but it needs gensim. {GENSIM_ADVICE}")
        vectors = np.full((len(words), dim), np.nan, np.float32)
    elif file is None:
        source = {"documents": text_hash(json.dumps(list(documents))), "dim": dim, "seed": seed, **WORD2VEC}
        vectors = _remembered(source, words, lambda: _train(documents, words, dim, seed))
    else:
        need_gensim("Reading word vectors")
        vectors = _read(file.expanduser().absolute(), words)
    lacking = np.isnan(vectors[:, 0])
    scale = 0.1 * (0 if lacking.all() else vectors[~lacking].std()) or 0.01
    vectors[lacking] = np.random.default_rng(seed).normal(0, scale, (lacking.sum(), vectors.shape[1]))
    return vectors


def _remembered(source: dict[str, Any], words: Sequence[str], make: Callable[[], np.ndarray]) -> np.ndarray:
    """The matrix that `make` gives, in which a word without a vector has a row of NaN."""
    key = text_hash(json.dumps(list(words)))
    return cached("words", source, [key], lambda _: [(key, make())])[key].reshape(len(words), -1).copy()


def _train(documents: Sequence[list[str]], words: Sequence[str], dim: int, seed: int) -> np.ndarray:
    from gensim.models import Word2Vec
    from gensim.models.callbacks import CallbackAny2Vec

    class ShowProgress(CallbackAny2Vec):
        def on_epoch_end(self, model: Word2Vec) -> None:
            bar.update()

    wanted = set(words)
    texts = sorted([word for word in document if word in wanted] for document in documents)
    sentences = [text[at : at + LONGEST_SENTENCE] for text in texts for at in range(0, len(text), LONGEST_SENTENCE)]
    if not sentences:
        return np.full((len(words), dim), np.nan, np.float32)
    # Sorting frees the result from the documents' order; shuffling keeps like texts from coming in a row.
    sentences = [sentences[position] for position in np.random.default_rng(seed).permutation(len(sentences))]
    length = sum(map(len, sentences))
    epochs = min(max(round(WORDS_TO_TRAIN_ON / length), MIN_EPOCHS), MAX_EPOCHS)
    common = max(1e-4, 20 / length)  # words above this share are thinned out; 1e-4 would thin all of a small corpus
    with progress("Training word vectors", epochs) as bar:
        # One worker, because the order in which several update the vectors is left to chance.
        settings = {"vector_size": dim, "epochs": epochs, "seed": seed % 2**32, "min_count": 1, "workers": 1}
        trained = Word2Vec(sentences, sample=common, callbacks=[ShowProgress()], **settings, **WORD2VEC).wv
    trained.vectors -= trained.vectors.mean(0)  # the direction that all words share says nothing about any
    return _rows(trained, words)


def _read(file: Path, words: Sequence[str]) -> np.ndarray:
    try:
        vectors = _remembered({"file": file_hash(file)}, words, lambda: _rows(_load(file), words))
    except Exception as error:  # gensim and its decompressors raise many kinds of exception on damaged files
        raise EncoderError(f"{file} cannot be read as word2vec, GloVe or fastText vectors: {error}") from error
    lacking = np.isnan(vectors[:, 0])
    coverage = f"{file} has vectors for {(~lacking).sum():,} of the {len(words):,} words"
    if 1 - lacking.mean() < LEAST_COVERAGE:
        raise EncoderError(f"{coverage}: it lacks even {words[int(lacking.argmax())]!r}. Is it for another language?")
    log.info(coverage)
    return vectors


def _load(file: Path) -> Any:
    """gensim's KeyedVectors. The first lines tell the format, since word2vec and fastText both name theirs .bin."""
    from gensim import utils
    from gensim.models import KeyedVectors, fasttext

    log.info(f"Reading word vectors from {file}")
    with utils.open(str(file), "rb") as stream:
        first, second = stream.readline(), stream.readline()
    if first.startswith(FASTTEXT_MAGIC):
        return fasttext.load_facebook_vectors(str(file))
    header = re.fullmatch(rb"\d+ (\d+)\s*", first)
    binary = header is not None and not re.fullmatch(rb"\S+( [!-~]+){%b}\s*" % header[1], second)
    # The original word2vec cuts long words in the middle of a character.
    return KeyedVectors.load_word2vec_format(str(file), binary=binary, no_header=not header, unicode_errors="replace")


def _rows(table: Any, words: Sequence[str]) -> np.ndarray:
    """A word takes the vector of its own spelling, else of the first, and so commonest, that differs in case."""
    spelling = {normal_form(word): word for word in reversed(table.index_to_key) if word is not None}
    rows = np.full((len(words), table.vector_size), np.nan, np.float32)
    for row, word in zip(rows, words, strict=True):
        if (listed := word if word in table.key_to_index else spelling.get(word)) is not None:
            row[:] = table[listed]
    rows[~np.isfinite(rows).all(1)] = np.nan
    return rows
