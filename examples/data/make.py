"""Makes the examples' invented data, beside this file."""

import math
import random
import struct
from pathlib import Path

FOLDER = Path(__file__).parent
OPENERS, CLOSERS, WORDS = range(0, 4), range(4, 8), range(8, 16)


def phrase(dice, depth):
    """A word and its successor, or two phrases between brackets of one kind."""
    if depth == 0 or dice.random() < 0.3:
        word = dice.randrange(len(WORDS))
        return [WORDS[word], WORDS[(word + 1) % len(WORDS)]]
    kind = dice.randrange(len(OPENERS))
    return [OPENERS[kind], *phrase(dice, depth - 1), *phrase(dice, depth - 1), CLOSERS[kind]]


def write_tokens(dice):
    tokens = [token for _ in range(4000) for token in phrase(dice, 2)]
    header = f"{{'descr': '|u1', 'fortran_order': False, 'shape': ({len(tokens)},)}}".ljust(117)
    start = b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header) + 1) + header.encode() + b"\n"
    (FOLDER / "brackets.npy").write_bytes(start + bytes(tokens))


def write_tides(dice):
    """Hourly: the moon's tide, the sun's, and a surge that follows the wind."""
    lines, wind, surge = ["wind,level"], 0.0, 0.0
    for hour in range(2000):
        wind = 0.95 * wind + dice.gauss(0, 1.5)
        surge = 0.8 * surge + 0.01 * wind
        tide = math.sin(2 * math.pi * hour / 12.42) + 0.4 * math.sin(2 * math.pi * hour / 12)
        lines.append(f"{wind:.1f},{tide + surge + dice.gauss(0, 0.02):.2f}")
    (FOLDER / "tides.csv").write_text("\n".join(lines) + "\n")


def write_ratings(dice):
    """A reader likes a book as far as their three hidden traits agree."""
    first_names = ["ada", "bo", "cy", "di", "eli", "fay", "gus", "hal", "ivy", "jo"]
    nouns = ["harbour", "orchard", "comet", "winter", "bridge", "letter", "forest", "island"]
    readers = [f"{name}_{initial}" for name in first_names for initial in "klmnop"]
    books = [f"{kind} {noun}" for kind in ["red", "last", "quiet", "lost", "far"] for noun in nouns]
    traits = {name: [dice.gauss(0, 0.7) for _ in range(3)] for name in readers + books}
    lines = ["reader,book,stars"]
    for reader, book in dice.sample([(r, b) for r in readers for b in books], 1500):
        liking = sum(a * b for a, b in zip(traits[reader], traits[book], strict=True))
        lines.append(f"{reader},{book},{min(max(3 + liking + dice.gauss(0, 0.1), 1), 5):.1f}")
    (FOLDER / "ratings.csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    for write in [write_tokens, write_tides, write_ratings]:
        write(random.Random(0))
