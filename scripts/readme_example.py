"""Run the README's example."""

import re
from pathlib import Path

if __name__ == "__main__":
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", readme, re.S | re.M)), {})
