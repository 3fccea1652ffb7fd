"""Turns texts into GPT-2's token ids, for gpt2.vt: python gpt2_tokens.py TEXT...

It needs numpy and tokenizers, and writes tokens.npy here. Each file counts as one document. A file
may be larger than memory, and so may the result.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

CHARACTERS_AT_ONCE = 1 << 20


def pieces(path: Path) -> Iterator[str]:
    """Each ends with a line, so that no word is cut in two."""
    with path.open(encoding="utf-8-sig") as text:
        while lines := text.readlines(CHARACTERS_AT_ONCE):
            yield "".join(lines)


def main(paths: list[Path]) -> None:
    tokenizer = Tokenizer.from_pretrained("openai-community/gpt2")
    end_of_text = tokenizer.token_to_id("<|endoftext|>")
    with tempfile.TemporaryFile(dir=".") as ids:
        for path in paths:
            for piece in pieces(path):
                ids.write(np.array(tokenizer.encode(piece).ids, np.uint16).tobytes())
            ids.write(np.uint16(end_of_text).tobytes())
        ids.flush()
        tokens = np.memmap(ids, np.uint16, "r")
        np.save("tokens.npy", tokens)
    print(f"wrote {len(tokens)} tokens to tokens.npy")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main([Path(name) for name in sys.argv[1:]])
