"""Sentence vectors from a pretrained Hugging Face encoder that is never trained further."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from .cache import cached, file_hash, text_hash
from .errors import EncoderError
from .hub import downloading
from .precision import fast_dtype
from .progress import progress

log = logging.getLogger("mmkg")

# A repository often holds its weights several times over; only the first of these formats is fetched.
WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
SETTINGS_FILES = ("*.json", "*.txt", "*.model", "*.codes")
CPU_BATCH_TOKENS = 2048  # small enough for the activations to stay in the processor's cache
ACCELERATOR_BATCH_TOKENS = 32768
TEXTS_TOKENIZED_AT_ONCE = 1024


@dataclass(frozen=True)
class FrozenText:
    """Names one exact encoder. The network itself is loaded only for texts that the cache lacks."""

    name: str  # a hub name, or the absolute path of a folder
    revision: str  # the hub's commit, or a hash of the folder's content
    max_tokens: int

    @classmethod
    def find(cls, name: str, max_tokens: int) -> Self:
        """Pin the encoder in a folder or on the hub, and download it unless that has been done."""
        if max_tokens < 3:
            raise EncoderError(f"A text needs at least 3 tokens, its two markers included, not {max_tokens}.")
        folder = Path(name).expanduser().resolve()
        if folder.is_dir():
            return cls(str(folder), _folder_hash(folder), max_tokens)
        return cls(name, _download(name, revision=None).name, max_tokens)

    def features(self, texts: Sequence[str], device: torch.device) -> torch.Tensor:
        """Unit vectors [text, width], float32 on the CPU."""
        if not texts:
            return self.features([""], device)[:0]
        keys = [text_hash(text) for text in texts]
        text_of = dict(zip(keys, texts, strict=True))
        identity = {"revision": self.revision, "max_tokens": self.max_tokens, "dtype": str(fast_dtype(device))}
        vectors = cached("text", identity, keys, lambda new: self._encode({key: text_of[key] for key in new}, device))
        return torch.from_numpy(np.stack([vectors[key] for key in keys]))

    def _folder(self) -> Path:
        folder = Path(self.name)
        if not folder.is_absolute():
            return _download(self.name, self.revision)
        if _folder_hash(folder) != self.revision:
            raise EncoderError(f"The text encoder in {folder} has changed since the model was trained with it.")
        return folder

    def _encode(self, text_of: dict[str, str], device: torch.device) -> Iterator[tuple[str, np.ndarray]]:
        folder, tokenizer, network = _loaded(self, device)
        positions = getattr(network.config, "max_position_embeddings", -1)  # -1: no limit
        max_tokens = min(self.max_tokens, tokenizer.model_max_length, positions if positions > 0 else self.max_tokens)
        budget = CPU_BATCH_TOKENS if device.type == "cpu" else ACCELERATOR_BATCH_TOKENS
        pools_first_token = _pools_first_token(folder)
        with progress("Encoding texts", len(text_of)) as bar:
            for keys, tokens in _batches(text_of, tokenizer, max_tokens, budget):
                with torch.inference_mode():
                    tokens = tokens.to(device)
                    states = network(input_ids=tokens, attention_mask=torch.ones_like(tokens)).last_hidden_state
                    pooled = states[:, 0].float() if pools_first_token else states.mean(1, dtype=torch.float32)
                    vectors = torch.nn.functional.normalize(pooled).cpu().numpy()
                yield from zip(keys, vectors, strict=True)
                bar.update(len(keys))


@lru_cache(maxsize=1)
def _loaded(text: FrozenText, device: torch.device) -> tuple[Path, Any, Any]:
    """The last network stays, so that a second new entity does not wait for it."""
    tokenizer, network = _load(folder := text._folder(), text.name, fast_dtype(device))
    return folder, tokenizer, network.to(device)


def _batches(
    text_of: dict[str, str], tokenizer: Any, max_tokens: int, budget: int
) -> Iterator[tuple[Sequence[str], torch.Tensor]]:
    """Keys and their tokens [text, token]. The texts of a batch have one length, so no work goes into padding."""
    keys = sorted(text_of)  # rounding depends on the batch, which therefore must not depend on the caller's order
    waiting: dict[int, dict[str, list[int]]] = defaultdict(dict)
    for start in range(0, len(keys), TEXTS_TOKENIZED_AT_ONCE):
        chunk = keys[start : start + TEXTS_TOKENIZED_AT_ONCE]
        encoded = tokenizer([text_of[key] for key in chunk], truncation=True, max_length=max_tokens)
        for key, tokens in zip(chunk, encoded["input_ids"], strict=True):
            tokens = tokens or tokenizer.all_special_ids[:1]  # some tokenizers make nothing of an empty text
            batch = waiting[len(tokens)]
            batch[key] = tokens
            if (len(batch) + 1) * len(tokens) > budget:
                yield list(batch), torch.tensor(list(waiting.pop(len(tokens)).values()))
    for batch in waiting.values():
        yield list(batch), torch.tensor(list(batch.values()))


def _pools_first_token(folder: Path) -> bool:
    file = folder / "1_Pooling" / "config.json"
    pooling = json.loads(file.read_bytes()) if file.exists() else {}
    return pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls"


def _is_encoder(folder: Path) -> bool:
    return (folder / "config.json").exists() and any(any(folder.glob(pattern)) for pattern in WEIGHT_FILES)


def _folder_hash(folder: Path) -> str:
    if not _is_encoder(folder):
        raise EncoderError(f"{folder} holds no text encoder: it needs config.json and model.safetensors.")
    return text_hash("".join(file.name + file_hash(file) for file in network_files(folder)))


def network_files(folder: Path) -> list[Path]:
    return sorted(chain.from_iterable(map(folder.glob, (*WEIGHT_FILES, *SETTINGS_FILES, "1_Pooling/config.json"))))


def _download(name: str, revision: str | None) -> Path:
    """The folder of a hub model, which is named after its commit. The hub is asked only if no copy is here."""
    from huggingface_hub import snapshot_download

    def snapshot(weights: str, offline: bool) -> Path:
        wanted = [weights, *SETTINGS_FILES]
        return Path(snapshot_download(name, revision=revision, allow_patterns=wanted, local_files_only=offline))

    for weights in WEIGHT_FILES:
        with suppress(OSError, ValueError):
            if _is_encoder(folder := snapshot(weights, offline=True)):
                return folder
    log.info(f"Downloading the text encoder {name}")
    for weights in WEIGHT_FILES:
        try:
            with downloading():
                folder = snapshot(weights, offline=False)
        except Exception as error:  # the hub's errors and those of its HTTP library share no other base
            raise EncoderError(f"The text encoder {name} is no folder and cannot be downloaded: {error}") from error
        if _is_encoder(folder):
            return folder
    raise EncoderError(f"{name} on the Hugging Face hub lacks config.json or PyTorch weights.")


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    from transformers.utils import logging as settings

    verbosity, had_bars = settings.get_verbosity(), settings.is_progress_bar_enabled()
    settings.set_verbosity_error()
    settings.disable_progress_bar()
    try:
        yield
    finally:
        settings.set_verbosity(verbosity)
        if had_bars:
            settings.enable_progress_bar()


def _load(folder: Path, name: str, dtype: torch.dtype) -> tuple[Any, Any]:
    """The tokenizer and the network."""
    import transformers

    try:
        with _quiet_transformers():
            config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            # For T5 and its kin, the class for text encoding leaves the decoder out.
            encodes = type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
            loader: Any = transformers.AutoModelForTextEncoding if encodes else transformers.AutoModel
            network, report = loader.from_pretrained(
                folder, dtype=dtype, trust_remote_code=False, output_loading_info=True
            )
            tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # every damaged file has an exception of its own
        raise EncoderError(f"The text encoder {name} cannot be loaded: {error}") from error
    # transformers makes up what is missing, both weights and a vocabulary. The pooler's output is never read.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise EncoderError(f"The text encoder {name} lacks {len(missing)} of its weights, such as {missing[0]}.")
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise EncoderError(f"The text encoder {name} lacks its tokenizer's files.")
    if network.main_input_name != "input_ids":
        raise EncoderError(f"{name} is not a text encoder.")
    return tokenizer, network.get_encoder() if network.config.is_encoder_decoder else network
