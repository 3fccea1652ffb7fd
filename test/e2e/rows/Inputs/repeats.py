"""repeats.py FILE ROWS KINDS: a table of four numbers and a label, with so many different rows."""

import random
import sys
from pathlib import Path

dice = random.Random(2)
kinds = [
    ",".join([*(f"{dice.gauss(0, 1):.3f}" for _ in range(4)), str(kind % 3)])
    for kind in range(int(sys.argv[3]))
]
rows = [kinds[row % len(kinds)] for row in range(int(sys.argv[2]))]
dice.shuffle(rows)
Path(sys.argv[1]).write_text("\n".join(["a,b,c,d,label", *rows]) + "\n")
