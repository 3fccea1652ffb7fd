"""between.py FILE LOW HIGH PATTERN: the number after the last match of PATTERN is in that range."""

import re
import sys
from pathlib import Path

path, low, high, pattern = sys.argv[1:]
text = Path(path).read_text()
numbers = re.findall(pattern + r" ?([^\s,\]]+)", text)
if not numbers or not float(low) <= float(numbers[-1]) <= float(high):
    sys.exit(f"expected a number from {low} to {high} after `{pattern}` in:\n{text}")
print(pattern, numbers[-1])
