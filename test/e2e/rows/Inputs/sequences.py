"""sequences.py FILE ROWS [KEY...]: JSON Lines of ids from 1 to 6, with long-tailed lengths.

Row 0 has 40. The keys are `label`, `tags` (a label for each id) and `size` (the length).
"""

import json
import random
import sys
from pathlib import Path

dice = random.Random(1)
lines = []
for row in range(int(sys.argv[2])):
    length = 40 if row == 0 else min(int(dice.paretovariate(1) * 2), 40)
    ids = [dice.randrange(1, 7) for _ in range(length)]
    values = {"label": ids[0] % 3, "tags": [token % 2 for token in ids], "size": length}
    lines.append(json.dumps({"ids": ids} | {key: values[key] for key in sys.argv[3:]}))
Path(sys.argv[1]).write_text("\n".join(lines) + "\n")
