import re

import predcp
from predcp._families import FAMILIES
from predcp._likelihood.wrapper import PREFIXES


def test_it_lists_every_family_with_its_keywords():
    notes = predcp.GLM.__doc__.split("Notes\n")[1]
    listed = {name: re.findall(r"\w+", keywords) for name, keywords in re.findall(r"`(\w+)(.*?)`", notes)}
    families = FAMILIES | {f"{prefix}_": wrapper for prefix, wrapper in PREFIXES.items()}
    assert listed == {name: family.parameter_names() for name, family in families.items()}
