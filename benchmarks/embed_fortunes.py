"""Embed sayings on several topics with all-MiniLM-L6-v2, for `monitor.py monitor_text`.

The sayings are those of Debian's package `fortunes`, which has a file for each topic.
This needs onnxruntime, tokenizers and huggingface_hub.
"""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
TOPICS = ["people", "definitions", "politics", "work", "science", "men-women", "art", "wisdom"]
TOPICS += ["literature", "linux", "startrek", "food", "law", "sports"]
MAX_TOKENS, BATCH = 48, 32

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output", type=Path, help="an .npz file, with an array for each topic")
parser.add_argument("--fortunes", type=Path, default="/usr/share/games/fortunes")
arguments = parser.parse_args()

tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
tokenizer.enable_truncation(MAX_TOKENS)
tokenizer.enable_padding()
settings = onnxruntime.SessionOptions()
settings.intra_op_num_threads = 1
model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), settings)


def embed(texts):
    """Return the mean of each text's token vectors, at unit length."""
    tokens = tokenizer.encode_batch(texts)
    ids, mask = np.array([t.ids for t in tokens]), np.array([t.attention_mask for t in tokens])
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    sums = np.einsum("ijk,ij->ik", model.run(None, inputs)[0], mask)
    return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float32)


vectors = {}
for topic in TOPICS:
    sayings = (arguments.fortunes / topic).read_text("utf-8").split("\n%\n")
    texts = sorted({" ".join(text.split()) for text in sayings} - {""}, key=lambda t: (len(t), t))
    vectors[topic] = np.vstack([embed(texts[i : i + BATCH]) for i in range(0, len(texts), BATCH)])
np.savez(arguments.output, **vectors)
