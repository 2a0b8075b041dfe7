"""Draws these images again, by running the samples of the page that shows them."""

import os
import re
from pathlib import Path

os.chdir(Path(__file__).parent)
exec("\n".join(re.findall(r"```python\n(.*?)```", Path("../pictures.md").read_text("utf-8"), re.S)))
