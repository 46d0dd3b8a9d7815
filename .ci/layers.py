"""Checks the layers of src/: the order of the scheduler's parts, that no files there import each other in a circle,
that only its one list is visible outside, and that HTTP's feature stays on top. Run it from the crate's root."""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

SCHEDULER = Path("src/scheduler")
PARTS = ["base", "task", "time", "cancel", "wait", "driver", "debug", "backlog"]
HELPERS = {"back_off", "logging", "panics", "spans", "steps"}


def code_of(file):
    """Without its comments, and without the tests at its end."""
    text = re.split(r"^#\[cfg\((?:all\()?test\b.*\n(?=mod \w+ \{|impl )", file.read_text(), flags=re.MULTILINE)[0]
    return re.sub(r"//.*", "", text)


def expand(tree):
    """The paths of a `use`: `a::{b, c::d}` gives `a::b` and `a::c::d`."""
    group = re.search(r"([\w:]*)\{([^{}]*)\}", tree)
    if not group:
        return [path.split("::") for path in tree.split(",") if path]
    flat = ",".join(group[1] + path for path in group[2].split(",") if path)
    return expand(tree[: group.start()] + flat + tree[group.end() :])


def module_of(file):
    return [name for name in file.with_suffix("").parts[1:] if name != "mod"]


def paths_in(file):
    """Each path that the file names in the crate, from the crate's root."""
    code, use = code_of(file), r"\buse\s+([\w:{},*\s]+);"
    trees = [re.sub(r"\sas\s+\w+|\s", "", tree) for tree in re.findall(use, code)]
    trees += re.findall(r"\b(?:crate|super)(?:::\w+)+", re.sub(use + r"|pub\(in [^)]*\)", "", code))
    for path in (path for tree in trees for path in expand(tree)):
        base = module_of(file)
        if path[0] == "crate":
            base, path = [], path[1:]
        elif path[0] != "super" and not re.search(rf"\bmod {path[0]};", code):
            continue
        while path[:1] == ["super"]:
            base, path = base[:-1], path[1:]
        yield base + path


def file_of(path):
    """The file of the innermost module on the path."""
    for length in range(len(path), 0, -1):
        for file in Path("src", *path[:length]).with_suffix(".rs"), Path("src", *path[:length], "mod.rs"):
            if file.exists():
                return file
    return Path("src/lib.rs")


def height(file):
    """The dispatcher's files stand above every part, and the list above those."""
    first = file.relative_to(SCHEDULER).parts[0]
    return len(PARTS) + (first == "mod.rs") if first.endswith(".rs") else PARTS.index(first)


def faults():
    imports = {}
    for file in sorted(Path("src").rglob("*.rs")):
        module = module_of(file)
        if module[-1] in ("tests", "models"):
            continue
        if module[0] not in ("lib", "http") and re.search(r'feature\s*=\s*"(https?|json|websocket)"', file.read_text()):
            yield f"{file} names HTTP's feature"
        if module[0] not in HELPERS | {"sys", "scheduler"}:
            continue
        allowed = HELPERS | {module[0]} | ({"sys"} if module[0] == "scheduler" else set())
        for path in paths_in(file):
            target = file_of(path)
            if path[0] not in allowed:
                yield f"{file} imports {'::'.join(path)}, from a higher layer"
            elif path[0] == "scheduler" and height(target) > height(file):
                yield f"{file} imports {target}, from a later part"
            elif path[0] == "scheduler" and target != file:
                imports.setdefault(str(file), set()).add(str(target))
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        yield "these files import each other in a circle: " + ", ".join(error.args[1])

    # With its modules private, the compiler keeps the rest of the crate to the list.
    the_list = code_of(SCHEDULER / "mod.rs")
    exported = [path for tree in re.findall(r"\buse\s([^;]+);", the_list) for path in expand(re.sub(r"\s", "", tree))]
    if re.search(r"\bpub\S* mod\b", the_list):
        yield "the scheduler has a module that is not private"
    for path in exported:
        if path[-1] in ("*", "self") or module_of(file_of(["scheduler", *path])) == ["scheduler", *path]:
            yield f"the scheduler's list has all of {'::'.join(path)}"


if found := list(faults()):
    raise SystemExit("\n".join(found))
print("the layers are in order")
