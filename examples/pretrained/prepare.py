"""Downloads distilgpt2, and turns a text into its token ids: python prepare.py TEXT

It needs huggingface_hub, numpy and tokenizers, and writes distilgpt2/ and tokens.npy here.
"""

import sys
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer


def main(text_file: str) -> None:
    text = " ".join(Path(text_file).read_text(encoding="utf-8-sig").split())
    files = ["model.safetensors", "config.json", "tokenizer.json"]
    snapshot_download("distilbert/distilgpt2", allow_patterns=files, local_dir="distilgpt2")
    ids = Tokenizer.from_file("distilgpt2/tokenizer.json").encode(text).ids
    np.save("tokens.npy", np.array(ids, np.int32))
    print(f"wrote {len(ids)} tokens to tokens.npy")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
