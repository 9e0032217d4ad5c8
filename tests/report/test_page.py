"""The HTML page in real Chromium, and the pull-request comment."""

import html
import re

import pytest

from tests.lab.browser import page_text

HOSTILE = "</script><img src=x onerror=\\\"document.title='owned'\\\">```"
CONFIGURATION = f"""
variable "round" {{ default = 1 }}
variable "many" {{ default = 0 }}
resource "terraform_data" "database" {{ triggers_replace = var.round }}
resource "terraform_data" "app" {{
  input = {{
    db    = terraform_data.database.id
    note  = "${{var.round}} {HOSTILE}"
    token = sensitive("secret-${{var.round}}")
  }}
}}
resource "terraform_data" "worker" {{
  count = var.many
  input = "worker-${{count.index}}-of-${{terraform_data.app.id}}"
}}
"""


@pytest.fixture
def planned(berm):
    berm.write({"main.tf": CONFIGURATION, "berm.toml": 'secrets = "plaintext"\n[types.terraform_data]\npet = true'})
    berm.apply()

    def show(form, many):
        berm.plan("-var=round=2", f"-var=many={many}", "-out=saved")
        return berm("show", form, "saved").stdout

    return show


def test_the_page_leads_with_data_loss_and_keeps_text_as_text(planned, tmp_path):
    source = planned("-html", 1)
    assert "secret-2" not in source
    page = page_text(source, tmp_path)
    assert page.index("terraform_data.database must be replaced (main.tf:4)") < page.index("What depends on what")
    assert "<title>Berm plan</title>" in page
    assert "<img" not in page
    assert "</script><img src=x" in html.unescape(page)
    assert page.count("<rect") == 3


def test_five_thousand_changes_are_paged_and_can_be_filtered(planned, tmp_path):
    source = planned("-html", 4998)
    page = page_text(source, tmp_path)
    assert "5000 of 5000" in page
    assert page.count("<details") == 200
    filtered = page_text(source, tmp_path, "filter=worker-4321-")
    assert re.findall("<code[^>]*>(.*?)</code>", filtered) == ["terraform_data.worker[4321]"]


def test_the_comment_fits_and_cannot_be_broken_out_of(planned):
    comment = planned("-markdown", 4998)
    assert len(comment) <= 65_536
    assert comment.startswith("### Plan: 4999 to add, 1 to change, 1 to destroy.\n\n> [!CAUTION]")
    assert "secret-2" not in comment
    outside = re.sub(r"(?ms)^(`{3,})text\n.*?^\1$", "", comment)
    assert "img" in comment
    assert "img" not in outside
