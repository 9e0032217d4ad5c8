"""`stack.py`: runs it, and hands on the HCL that its stack stands for."""

from __future__ import annotations

import posixpath
from contextlib import chdir

from berm.authoring.running import executed
from berm.authoring.stack import stacks_in
from berm.diagnostics import GENERATED_SUFFIX, SourceFile, error
from berm.hcl.format import format_source
from berm.sources.table import Generated, Site

_ACTING = ("resource", "data", "module", "output", "removed")


def load(site: Site) -> Generated:
    name = site.matching("stack.py")[0]
    program = site.read(name)
    if site.files.is_saved:
        # A saved plan is applied as it was made, whatever the program would do now.
        return Generated(program, site.read(name + GENERATED_SUFFIX))
    # Wherever Berm was started, a relative path means the same. A glob that found nothing would plan deletions.
    with chdir((site.host.root / program.name).parent), executed(program, site.host.root) as names:
        stacks = stacks_in(names)
        if len(stacks) != 1:
            detail = f"{name} must make exactly one berm.authoring.Stack at its top level, and makes {len(stacks)}."
            raise error("No single stack", detail)
        if "__main__" in program.text and not any(each.kind in _ACTING for each in stacks[0].declarations()):
            detail = f'Berm imports {name}, so what is under `if __name__ == "__main__"` does not run. Move it out.'
            raise error("The stack declares nothing", detail)
        text = stacks[0].hcl(str(site.host.root))
    name = posixpath.normpath(name + GENERATED_SUFFIX)
    return Generated(program, SourceFile(name, format_source(SourceFile(name, text))))
