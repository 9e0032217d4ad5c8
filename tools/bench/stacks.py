"""Time Berm and `aws cloudformation deploy` on an emulator that takes a while over each stack operation."""

import argparse
import json
import statistics
import time

from tests.lab.cloudformation import run_scripted_moto
from tests.lab.commands import Command
from tools.scratch_lab import open_lab

TEMPLATE = {
    "Parameters": {"Value": {"Type": "String"}},
    "Resources": {
        "Setting": {
            "Type": "AWS::SSM::Parameter",
            "Properties": {"Name": {"Ref": "AWS::StackName"}, "Type": "String", "Value": {"Ref": "Value"}},
        }
    },
}
STACKS = 4


def timed(moto, seconds, run):
    """The whole time, and that from the end of the last stack operation to the command's."""
    moto.script(seconds=seconds)
    began = time.time()
    run()
    ended = time.time()
    return ended - began, ended - moto.calls("Finished")[-1]["time"]


def write_assembly(berm):
    artifact = {"type": "aws:cloudformation:stack", "properties": {"templateFile": "stack.json"}}
    manifest = {"artifacts": {f"Stack{index}": artifact for index in range(STACKS)}}
    berm.write({"manifest.json": json.dumps(manifest), "stack.json": json.dumps(TEMPLATE)})


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench-stacks", description=__doc__)
    parser.add_argument("--aws", metavar="PROGRAM", help="the AWS CLI, which is left out unless it is named")
    parser.add_argument("--seconds", type=float, default=7, help="that an operation takes (default: 7)")
    parser.add_argument("--repeat", type=int, default=3, help="runs of each cell (default: 3)")
    options = parser.parse_args()
    times = {}
    with open_lab(None) as (lab, env), run_scripted_moto(lab) as moto:
        for attempt in range(options.repeat):
            moto.reset()
            berm = Command(lab.program("berm"), lab.scratch / str(attempt) / "berm", env | moto.env)
            berm.write({"template.json": json.dumps(TEMPLATE)})
            berm("validate")  # Fills the cache of cfn-lint's results.
            cdk = berm.at("../cdk")
            write_assembly(cdk)
            cells = {}
            for step in ("create", "update"):
                cells["berm apply", step] = berm.apply, f"-var=Value={step}"
                if options.aws:
                    deploy = (
                        "cloudformation deploy --stack-name cli --template-file template.json --parameter-overrides"
                    )
                    aws = Command(options.aws, berm.directory, berm.env)
                    cells["aws cloudformation deploy", step] = aws, *deploy.split(), f"Value={step}"
            cells["berm apply", f"create {STACKS} CDK stacks"] = (
                cdk.apply,
                *(f"-var=Stack{n}_Value=1" for n in range(STACKS)),
            )
            for cell, call in cells.items():
                times.setdefault(cell, []).append(timed(moto, options.seconds, lambda call=call: call[0](*call[1:])))
    print("| Command | Step | Seconds | After the stack was complete |\n|---|---|---|---|")
    for (command, step), runs in times.items():
        whole, lag = map(statistics.median, zip(*runs, strict=True))
        print(f"| `{command}` | {step} | {whole:.1f} | {lag:.2f} |")


if __name__ == "__main__":
    main()
