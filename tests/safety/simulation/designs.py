"""Generates a configuration and an edit of it. A block refers only to earlier ones, some of which are in a module."""

import itertools

from msgspec import Struct
from msgspec.structs import replace

from tests.safety.simulation.cloud import OVERWRITING, TYPES

_TYPES = (*TYPES, "sim_fresh", "sim_fresh", "sim_named", "sim_random")


class Block(Struct, frozen=True, kw_only=True):
    label: str
    type: str
    name: str
    value: str
    place: int
    """0 and 2 are in the root module, before and after the module call; 1 is in the module."""
    count: int = 0
    size: int = 1
    create_first: bool = False
    parent: str = ""
    link: str = ""
    feed: str = ""
    """The labels of the blocks whose id, id and value it takes."""
    moved_from: str = ""


class Design(Struct, frozen=True):
    blocks: tuple[Block, ...]
    modules: int

    def files(self):
        by_label = {block.label: block for block in self.blocks}
        texts, inputs, outputs = {False: [], True: []}, {}, {}

        def reference(block, label, attribute):
            target = by_label[label]
            index = "count.index" if block.count and (block.place == 1) == (target.place == 1) else "0"
            text = f"{target.type}.{label}"
            text = f"element({text}[*].{attribute}, {index})" if target.count else f"{text}.{attribute}"
            if (block.place == 1) == (target.place == 1):
                return text
            (inputs if block.place == 1 else outputs)[f"{label}_{attribute}"] = text
            return f"{'var' if block.place == 1 else 'module.m[0]'}.{label}_{attribute}"

        for block in self.blocks:
            texts[block.place == 1].append(_render(block, reference))
        arguments = "".join(f"  {name} = {text}\n" for name, text in inputs.items())
        call = f'module "m" {{\n  source = "./m"\n  count = {self.modules}\n  copy = count.index\n{arguments}}}\n'
        interface = [f'variable "{name}" {{}}\n' for name in ("copy", *inputs)]
        interface += [f'output "{name}" {{ value = {text} }}\n' for name, text in outputs.items()]
        return {"main.tf": "".join([*texts[False], call]), "m/main.tf": "".join([*texts[True], *interface])}


def _render(block, reference):
    suffix = "-m${var.copy}" * (block.place == 1) + "-${count.index}" * bool(block.count)
    arguments = {
        "count": block.count,
        "name": f'"{block.name}{suffix}"',
        "value": block.type != "sim_random" and f'"{block.value}{suffix}"',
        "size": block.type == "sim_disk" and block.size,
        "guarded": block.create_first and '"yes"',
        "parent": block.parent and reference(block, block.parent, "id"),
        "link": block.link and reference(block, block.link, "id"),
    }
    if block.feed and block.type == "sim_login":
        arguments["password"] = reference(block, block.feed, "value")
        arguments["password_version"] = f"md5({arguments['password']})"
    elif block.feed:
        arguments["feed"] = reference(block, block.feed, "value")
    lines = [f"  {name} = {text}\n" for name, text in arguments.items() if text]
    lines += ["  lifecycle { create_before_destroy = true }\n"] * block.create_first
    moved = f"moved {{\n  from = {block.type}.{block.moved_from}\n  to = {block.type}.{block.label}\n}}\n"
    return f'resource "{block.type}" "{block.label}" {{\n{"".join(lines)}}}\n' + moved * bool(block.moved_from)


class Designer:
    def __init__(self, random):
        self._random = random
        self._numbers = itertools.count()

    def design(self):
        blocks = []
        for place in sorted(self._random.choices((0, 0, 1, 2), k=self._random.randint(3, 6))):
            blocks.append(self._block(blocks, place))
        return Design(tuple(blocks), self._random.choice((1, 1, 2)))

    def edited(self, design):
        blocks = list(design.blocks)
        edits = (self._change, self._change, self._change, self._add, self._remove, self._relabel)
        for edit in self._random.choices(edits, k=self._random.randint(2, 4)):
            if blocks:
                edit(blocks, self._random.randrange(len(blocks)))
        return Design(tuple(blocks), 3 - design.modules if self._random.random() < 0.1 else design.modules)

    def _word(self, prefix):
        return f"{prefix}{next(self._numbers):02}"

    def _earlier(self, blocks, chance, in_cloud=True):
        labels = [block.label for block in blocks if not in_cloud or block.type != "sim_random"]
        return self._random.choice(labels) if labels and self._random.random() < chance else ""

    def _block(self, earlier, place):
        random = self._random
        type_name = random.choice(_TYPES + OVERWRITING[:1])
        return Block(
            label=self._word("r"),
            type=type_name,
            name=self._word("name"),
            value=self._word("value"),
            place=place,
            count=random.choice((0, 0, 0, 1, 2)),
            create_first=random.random() < 0.15,
            parent=self._earlier(earlier, 1 if type_name == "sim_rule" else 0.35),
            link=self._earlier(earlier, 0.4),
            feed=self._earlier(earlier, 1 if type_name == "sim_login" else 0.4, in_cloud=False),
        )

    def _change(self, blocks, index):
        block, earlier = blocks[index], blocks[:index]
        choices = [
            {"value": self._word("value"), "size": block.size + 1},
            {"value": self._word("value")},
            {"name": self._word("name")},
            {"name": self._word("name"), "value": self._word("value")},
            {"link": self._earlier(earlier, 0.8)},
            {"parent": self._earlier(earlier, 0.8)},
            {"count": block.count and 3 - block.count},
        ]
        blocks[index] = replace(block, **self._random.choice(choices))

    def _add(self, blocks, index):
        blocks.insert(index + 1, self._block(blocks[: index + 1], blocks[index].place))

    def _remove(self, blocks, index):
        _repoint(blocks, blocks.pop(index).label, "")

    def _relabel(self, blocks, index):
        block, label = blocks[index], self._word("r")
        moved_from = block.moved_from or self._random.choice(("", block.label))
        blocks[index] = replace(block, label=label, moved_from=moved_from)
        _repoint(blocks, block.label, label)


def _repoint(blocks, old, new):
    for index, block in enumerate(blocks):
        blocks[index] = replace(block, **{n: new for n in ("parent", "link", "feed") if getattr(block, n) == old})
