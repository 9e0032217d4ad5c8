"""Shows the root module's outputs, as the last apply stored them. One asked for by name is shown even if sensitive."""

from berm.cli.call import Call
from berm.cli.flags import Flag
from berm.cli.shared_flags import READING_STATE, SHOW_SENSITIVE
from berm.diagnostics import did_you_mean, error, warning
from berm.report import state_views

OPERANDS = "[NAME]"
FLAGS = (
    Flag("-json", "Write JSON, with sensitive values in the clear."),
    Flag("-raw", "Write one string, number or bool exactly, with no quotes or newline."),
    SHOW_SENSITIVE,
    *READING_STATE,
)


def run(call: Call) -> int:
    as_json, raw, write = call.flags["json"], call.flags["raw"], call.terminal.write
    if raw and (as_json or not call.operands):
        raise error("Invalid output format", "-raw takes the name of one output, and cannot go with -json.")
    outputs = call.workspace().state().outputs
    if call.operands:
        name = call.operands[0]
        if name not in outputs:
            hint = did_you_mean(name, outputs) or " An output is stored by the first apply after it is declared."
            raise error(f'Output "{name}" not found', f"The state has no such output.{hint}")
        found = outputs[name]
        if raw:
            write(state_views.output_raw(name, found))
        else:
            write(state_views.output_json(found) if as_json else state_views.render_output(found))
    elif as_json:
        write(state_views.outputs_json(outputs))
    elif not outputs:
        call.view.diagnostics([warning("No outputs found", "The state has none. Declare an output, and apply.")])
    else:
        write(state_views.render_outputs(outputs, call.flags["show-sensitive"]))
    return 0
