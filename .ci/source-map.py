"""Checks that the map in docs/dispatcher.md names each file of src/, and none that is gone."""

import re
from pathlib import Path

text = Path("docs/dispatcher.md").read_text().split("## A map of src/")[1].split("### Where")[0]
named, folder = set(), ""
for place, files in re.findall(r"^\|([^|]*)\|([^|]*)\|", text, re.MULTILINE):
    folder = "".join(re.findall(r"`(.*)`", place)) or folder
    named |= {Path(folder, name + ".rs") for name in re.findall(r"`(\w+)`", files)}

present = set(Path("src").rglob("*.rs"))
# A folder's mod.rs is covered by the folder, and has a row only if it does more than list the others.
covered = named | {path.parent / "mod.rs" for path in named}
faults = [f"{path} is not on the map" for path in sorted(present - covered)]
faults += [f"{path} is on the map, but does not exist" for path in sorted(named - present)]
if faults:
    raise SystemExit("\n".join(faults))
