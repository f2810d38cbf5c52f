"""Greedy decoding with any Hugging Face CTC model."""

from itertools import groupby

import numpy as np

from .._base import Array
from ._checkpoint import Checkpoint, import_torch_extra, limit_worker_threads
from ._windows import SAMPLE_RATE

# The cost of attention is quadratic in a window's length. Tokens at a window's edge lack context,
# so each window is extended on both sides, and the frames of the extensions are dropped.
_WINDOW_SIZE = 16 * SAMPLE_RATE
_CONTEXT_SIZE = 2 * SAMPLE_RATE
_MIN_INPUT_SIZE = SAMPLE_RATE // 10


def decode_ctc(samples: Array, checkpoint: Checkpoint) -> list[str]:
    """Return the best path's tokens for mono 16 kHz samples: repeats merged, blanks dropped."""
    decoder = checkpoint.get_shared(CTCDecoder)
    with limit_worker_threads():
        return decoder.decode(samples)


class CTCDecoder:
    """A loaded CTC model. It keeps no state between calls, so threads can share it."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        config = checkpoint.load("AutoConfig")
        if type(config) not in import_torch_extra("transformers").MODEL_FOR_CTC_MAPPING:
            raise ValueError(
                f"{checkpoint.name!r} is a {config.model_type} model, not a CTC model."
            )
        self.model = checkpoint.load_model("AutoModelForCTC").to(checkpoint.device)
        self.extractor = checkpoint.load("AutoFeatureExtractor")
        # Phone models would otherwise require espeak, which is needed only to encode text.
        tokenizer = checkpoint.load("AutoTokenizer", do_phonemize=False)
        self.tokens: list[str] = tokenizer.convert_ids_to_tokens(list(range(config.vocab_size)))
        blank_index = getattr(config, "blank_token_id", None)
        self.blank_index: int = config.pad_token_id if blank_index is None else blank_index

    def decode(self, samples: Array) -> list[str]:
        """Return the tokens of samples of any length."""
        path: list[int] = []
        for start in range(0, len(samples), _WINDOW_SIZE):
            offset = min(start, _CONTEXT_SIZE)
            window = samples[start - offset : start + _WINDOW_SIZE + _CONTEXT_SIZE]
            window_path = self._find_best_path(window)
            frames_per_sample = len(window_path) / len(window)
            end = offset + _WINDOW_SIZE
            path += window_path[round(offset * frames_per_sample) : round(end * frames_per_sample)]
        return [self.tokens[index] for index, _ in groupby(path) if index != self.blank_index]

    def _find_best_path(self, samples: Array) -> list[int]:
        samples = np.pad(samples, (0, max(0, _MIN_INPUT_SIZE - len(samples))))
        inputs = self.extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        with import_torch_extra("torch").inference_mode():
            logits = self.model(**inputs.to(self.model.device, self.model.dtype)).logits
        return list(logits[0].argmax(dim=-1).tolist())
