"""Makes the examples' invented data, beside this file."""

import json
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


def write_reviews(dice: random.Random) -> None:
    """Most are a few words and some run to hundreds. The verdict follows praise against blame."""
    praise, blame = ["good", "warm", "fun", "deft"], ["bad", "dull", "slow", "thin"]
    filler = ["the", "a", "plot", "cast", "end", "is", "was", "and", "so", "it", "but", "too"]
    lines: list[str] = []
    while len(lines) < 2000:
        length = round(dice.lognormvariate(2.4, 0.9))
        liked = dice.random() < 0.5
        shares = [3] * len(filler) + [3 if liked else 1] * 4 + [1 if liked else 3] * 4
        words = dice.choices(filler + praise + blame, shares, k=length)
        lead = sum((word in praise) - (word in blame) for word in words)
        if lead != 0 and length <= 256:
            label = "liked" if lead > 0 else "disliked"
            lines.append(json.dumps({"text": " ".join(words), "label": label}))
    (FOLDER / "reviews.jsonl").write_text("\n".join(lines) + "\n")


def write_commutes(dice: random.Random) -> None:
    """A log with few different lines: who cycles depends on the day, the sky and the distance."""
    days = {"mon": 0.5, "tue": 0.3, "wed": 0.2, "thu": 0.0, "fri": -0.4, "sat": 1.0, "sun": 1.2}
    skies = {"sun": 2.0, "cloud": 0.8, "wind": -0.8, "rain": -2.5}
    ways = {"near": 1.0, "far": -1.5}
    lines = ["day,sky,way,by"]
    for _ in range(5120):
        day, sky, way = (dice.choice(list(names)) for names in (days, skies, ways))
        cycles = dice.random() < 1 / (1 + math.exp(-days[day] - skies[sky] - ways[way]))
        lines.append(f"{day},{sky},{way},{'bike' if cycles else 'bus'}")
    (FOLDER / "commutes.csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    for write in [write_tokens, write_tides, write_ratings, write_reviews, write_commutes]:
        write(random.Random(0))
