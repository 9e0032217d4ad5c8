"""What every walk, apply and rollback of one configuration works with."""

from __future__ import annotations

from msgspec import Struct

from berm.engine.context import Context
from berm.engine.knowledge.facts import Knowledge
from berm.engine.pool import Pool
from berm.engine.program import Program
from berm.model.schemas import Schemas


class Runtime(Struct, frozen=True):
    program: Program
    schemas: Schemas
    context: Context
    pool: Pool
    knowledge: Knowledge
