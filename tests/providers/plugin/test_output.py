"""What is kept of a provider's standard error, and that secrets are not."""

import json

from berm.providers.plugin.output import Output


def entry(message, **fields):
    known = {"@message": message, "rpc.method": "EC2/DeleteVpc", "tf_resource_type": "aws_vpc"}
    named = {f"http.{name.replace('body', 'response.body')}": value for name, value in fields.items()}
    return json.dumps(known | named, separators=(",", ":")).encode() + b"\n"


def test_a_crash_report_leaves_out_log_lines():
    output = Output("x", {})
    output.feed(b"[DEBUG] password hunter2\nhunter2\npan", starting=False)
    assert output.report() == ""
    output.feed(b'ic: oops\n\ngoroutine 1 [running]:\n{"a":"hunter2"}\n[INFO] x (hunter2)\n', starting=False)
    output.feed(b"main.(*T).f(0x1, 0x2)\n\t/src/main.go:3 +0x1\n\thunter2\n", starting=False)
    assert output.report() == "panic: oops\ngoroutine 1 [running]:\nmain.(*T).f(0x1, 0x2)\n\t/src/main.go:3 +0x1"


def test_activity_follows_refusals_and_retries():
    output = Output("aws", {})
    refusal = "<Code>DependencyViolation</Code><Message>hunter2</Message>"
    steps = [
        (entry("HTTP Response Received", status_code=400, body=refusal), "EC2/DeleteVpc answered DependencyViolation"),
        (entry("HTTP Response Received", status_code=503, body="hunter2"), "EC2/DeleteVpc answered HTTP 503"),
        (
            entry("retrying request EC2/DeleteVpc, attempt 2"),
            "EC2/DeleteVpc answered HTTP 503; trying again (attempt 2)",
        ),
        (entry("HTTP Response Received", status_code=200, body=refusal), ""),
        (entry("HTTP Response Received", status_code=400)[:-9] + b"\n", ""),
    ]
    for line, expected in steps:
        output.feed(line, starting=False)
        assert (output.activity.latest("aws_vpc"), output.activity.latest("aws_subnet")) == (expected, "")
