"""The state and its outputs, as `show`, `state show` and `output` print them."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from berm.diagnostics import error
from berm.lang.display import show_value
from berm.model.addresses import Address
from berm.model.schemas import Schemas
from berm.model.state import State, StoredObject, StoredOutput
from berm.report.checks_json import checks_json, stored_checks
from berm.report.json_values import output_entry, split, state_document, stored_entry
from berm.report.schema_lookup import masking_echo, schema_of, stored_value
from berm.report.styling import printable, printable_lines
from berm.report.value_text import ValueWriter
from berm.values.convert import convert
from berm.values.core import SENSITIVE, BadValue, is_null, type_of
from berm.values.json_codec import to_json
from berm.values.marks import bare, mark
from berm.values.types import DYNAMIC, STRING


def state_json(state: State, schemas: Schemas) -> bytes:
    """One line, with its newline. Sensitive values are in the clear, as in the peers."""
    entries = []
    for address in sorted(state.objects, key=Address.sort_key):
        stored = state.objects[address]
        value = stored_value(address, stored, schema_of(schemas, stored.provider, address))
        entries.append((address.module, stored_entry(address, stored, split(value))))
    document = state_document(state, entries)
    if state.check_results and "values" in document:
        document["checks"] = checks_json(stored_checks(state.check_results))
    return msgspec.json.encode(document) + b"\n"


def render_state(state: State, schemas: Schemas, color: bool, reveal: bool = False) -> str:
    writer = ValueWriter(color, signed=False)
    addresses = sorted(state.objects, key=Address.sort_key)
    parts = [_object(address, state.objects[address], schemas, writer, reveal) for address in addresses]
    hidden = 0 if reveal else SENSITIVE
    if state.outputs:
        lines = [
            f"{printable(name)} = {writer.value(mark(each.value, hidden * each.sensitive), ' ', '', DYNAMIC)}\n"
            for name, each in sorted(state.outputs.items())
        ]
        parts.append(f"{chr(10) if parts else ''}Outputs:\n\n{''.join(lines)}")
    return "\n".join(parts) or "The state file is empty. No resources are represented.\n"


def render_object(address: Address, stored: StoredObject, schemas: Schemas, color: bool, reveal: bool = False) -> str:
    return _object(address, stored, schemas, ValueWriter(color, signed=False), reveal)


def render_outputs(outputs: Mapping[str, StoredOutput], reveal: bool = False) -> str:
    """`name = value` for each, with the sensitive ones masked unless `reveal`."""
    return "".join(
        f"{printable(name)} = {'<sensitive>' if output.sensitive and not reveal else _shown(output)}\n"
        for name, output in sorted(outputs.items())
    )


def outputs_json(outputs: Mapping[str, StoredOutput]) -> bytes:
    document = {name: output_entry(outputs[name]) for name in sorted(outputs)}
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def render_output(output: StoredOutput) -> str:
    """An output that was asked for by name is shown even if it is sensitive; so too in the two forms below."""
    return _shown(output) + "\n"


def output_json(output: StoredOutput) -> bytes:
    return to_json(output.value) + b"\n"


def output_raw(name: str, output: StoredOutput) -> str:
    """Exactly the value, with no newline and no escapes."""
    try:
        if not is_null(output.value):
            return convert(output.value, STRING)
        found = "null"
    except BadValue:
        found = f"of type {type_of(output.value).friendly_name}"
    raise error(
        "Unsupported value for raw output",
        f'-raw prints only strings, numbers and bools, but the output "{name}" is {found}. Use -json instead.',
    )


def _shown(output: StoredOutput) -> str:
    return "\n".join(printable_lines(show_value(output.value)))


def _object(address: Address, stored: StoredObject, schemas: Schemas, writer: ValueWriter, reveal: bool) -> str:
    schema = schema_of(schemas, stored.provider, address)
    (value,) = masking_echo(address, stored_value(address, stored, schema))
    body = writer.block(bare(value) if reveal else value, " ", "", schema.block)
    status = f" (deposed object {printable(address.deposed)})" if address.deposed else " (tainted)" * stored.tainted
    keyword = "resource" if address.mode == "managed" else address.mode
    heading = f"{writer.colors.bold}# {printable(address.instance)}:{writer.colors.reset}{status}"
    return f'{heading}\n{keyword} "{address.type}" "{printable(address.name)}" {body}\n'
