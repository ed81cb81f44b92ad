import gzip
import json
import os
import subprocess
import sys

import gensim
import numpy as np
import pytest

from mmkg_encoders.errors import EncoderError
from mmkg_encoders.word_vectors import word_vectors

WORDS = [f"{topic}{number}" for topic in ("tree", "bird") for number in range(20)]
DOCUMENTS = [np.random.default_rng(n).choice(WORDS[20:] if n % 2 else WORDS[:20], 8).tolist() for n in range(1000)]

TABLE = {"Oak": [9, 9], "oak": [1, 2], "Paris": [3, 4], "PARIS": [9, 9], "河流": [-0.5, 6]}
GLOVE = "".join(f"{word} {x} {y}\n" for word, (x, y) in TABLE.items()).encode()
BINARY = b"5 2\n" + b"".join(f"{word} ".encode() + np.float32(row).tobytes() + b"\n" for word, row in TABLE.items())
FILES = {"glove.txt": GLOVE, "text.vec": b"5 2\n" + GLOVE, "binary.bin": BINARY, "binary.bin.gz": gzip.compress(BINARY)}


def test_words_of_one_topic_come_together():
    vectors = word_vectors(DOCUMENTS, [*WORDS, "unseen"], dim=16, seed=0)
    assert vectors.shape == (41, 16) and vectors.dtype == np.float32 and np.isfinite(vectors).all()
    trees, birds = vectors[:20], vectors[20:40]
    towards_trees = trees[:10].mean(0) - birds[:10].mean(0)
    assert (trees[10:] @ towards_trees).min() > (birds[10:] @ towards_trees).max()


def test_the_seed_alone_decides_the_result(tmp_path, monkeypatch):
    vectors = word_vectors(DOCUMENTS[:100], WORDS, dim=8, seed=1)
    script = f"""
from mmkg_encoders.word_vectors import word_vectors
print(word_vectors({DOCUMENTS[99::-1]}, {WORDS}, dim=8, seed=1).tolist())
"""
    environment = {**os.environ, "MMKG_CACHE": str(tmp_path / "other"), "PYTHONHASHSEED": "random"}
    assert json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment)) == vectors.tolist()
    assert not np.array_equal(word_vectors(DOCUMENTS[:100], WORDS, dim=8, seed=2), vectors)
    monkeypatch.setattr(gensim.models, "Word2Vec", None)  # the second time comes from the cache
    assert np.array_equal(word_vectors(DOCUMENTS[:100], WORDS, dim=8, seed=1), vectors)


@pytest.mark.parametrize(("documents", "words"), [([], []), ([[]], ["oak"]), ([["oak"]], ["oak"])])
def test_next_to_no_text(documents, words):
    vectors = word_vectors(documents, words, dim=4, seed=0)
    assert vectors.shape == (len(words), 4) and np.isfinite(vectors).all()


@pytest.mark.parametrize("name", FILES)
def test_file_formats(tmp_path, caplog, name):
    caplog.set_level("INFO", "mmkg")
    (tmp_path / name).write_bytes(FILES[name])
    miss, hit = (word_vectors([], ["河流", "oak", "paris", "jay"], dim=9, seed=0, file=tmp_path / name) for _ in "12")
    assert miss[:3].tolist() == [[-0.5, 6], [1, 2], [3, 4]]
    assert 0 < np.abs(miss[3]).max() < 1
    assert np.array_equal(miss, hit)
    assert caplog.text.count("3 of the 4 words") == 2


def test_fasttexts_own_format(tmp_path):
    model = gensim.models.FastText(DOCUMENTS, vector_size=4, bucket=50, epochs=1, workers=1)
    gensim.models.fasttext.save_facebook_model(model, str(tmp_path / "a.bin"))
    vectors = word_vectors([], WORDS, dim=9, seed=0, file=tmp_path / "a.bin")
    np.testing.assert_allclose(vectors, model.wv[WORDS], atol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"), [(GLOVE, "0 of the 40 words"), (BINARY[:-9], "cannot be read"), (b"", "cannot be read")]
)
def test_a_useless_file_is_an_error(tmp_path, content, message):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(EncoderError, match=message):
        word_vectors([], WORDS, dim=9, seed=0, file=tmp_path / "vectors")


def test_without_gensim_training_starts_at_random_and_a_file_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr("mmkg_encoders.word_vectors.find_spec", lambda name: None)
    vectors = word_vectors([["oak", "ash"]], ["oak", "ash"], dim=50, seed=0)
    assert vectors.shape == (2, 50) and 0 < vectors.std() < 0.1
    with pytest.raises(EncoderError, match="install_gensim"):
        word_vectors([["oak"]], ["oak"], dim=4, seed=0, file=tmp_path / "glove.txt")
