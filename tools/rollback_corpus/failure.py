"""The resource that makes an apply fail, and what Berm then says of its rollback."""

import re

FAILING = "terraform_data.failing_last"
MESSAGE = "The last step fails"


def failing_last(addresses):
    return f"""
resource "terraform_data" "failing_last" {{
  depends_on = [{", ".join(addresses)}]
  lifecycle {{
    postcondition {{
      condition     = self.id == ""
      error_message = "{MESSAGE}."
    }}
  }}
}}
"""


def rollback_lines(output):
    """The result and its reason for each address."""
    listing = output.partition("\nRollback: ")[2]
    lines = re.findall(
        r"^  (restored|removed|partial|kept|left) +(\S+?(?:\[\".*?\"\]\S*?)*)(?:: (.*))?$", listing, re.M
    )
    return {address: (result, reason) for result, address, reason in lines if address != FAILING}
