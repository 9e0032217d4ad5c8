"""Generated configurations, each hard on a different part of an engine. A shape maps a size to its files."""

# One of a shape's instances is this marker, so that changing `revision` replaces exactly one resource.
MARKER = """\
variable "revision" {
  default = 1
}

resource "null_resource" "marker" {
  triggers = { revision = var.revision }
}

output "marker" {
  value = null_resource.marker.id
}
"""
SET_SIZE = 100
SERVICE_MODULE = """\
variable "name" {
  type = string
}

variable "settings" {
  type = object({ number = number, zones = list(string), tags = optional(map(string), {}) })
}

locals {
  label   = lower(join("-", compact([replace(var.name, "/[^A-Za-z0-9]+/", "-"), "", "service"])))
  network = cidrsubnet("10.0.0.0/8", 16, var.settings.number % 65536)
  subnets = { for position, zone in var.settings.zones : zone => cidrsubnet(local.network, 4, position) }
  rules = flatten([
    for zone, subnet in local.subnets : [
      for port in [80, 443, 8080] : { name = format("%s-%s-%05d", local.label, zone, port), cidr = subnet }
    ]
  ])
  tags = merge({ Name = local.label, Tier = try(var.settings.tags.tier, "standard") }, var.settings.tags)
}

resource "random_id" "this" {
  byte_length = 4
  keepers     = local.tags
}

resource "null_resource" "this" {
  count = 4
  triggers = {
    id     = random_id.this.hex
    rule   = jsonencode(element(local.rules, count.index))
    digest = substr(sha256(join(",", sort(local.rules[*].name))), 0, 12)
  }
}

output "id" {
  value = "${local.label}-${random_id.this.hex}"
}
"""


def count(size):
    """Two wide resources with no edges."""
    return _halves(size, "count.index")


def indexed(size):
    """Half of the instances index the other half."""
    return _halves(size, "random_id.first[count.index].hex")


def _halves(size, trigger):
    text = f"""\
resource "random_id" "first" {{
  count       = {size - size // 2}
  byte_length = 8
}}

resource "null_resource" "second" {{
  count    = {size // 2}
  triggers = {{ value = {trigger} }}
}}
"""
    return {"main.tf": text}


def blocks(size):
    """A block for each instance, with no edges."""
    return _null_resources(str(number) for number in range(size))


def chain(size):
    """Each block refers to the one before it."""
    return _null_resources(f"null_resource.r{number - 1}.id" if number else "0" for number in range(size))


def _null_resources(triggers):
    texts = (
        f'resource "null_resource" "r{number}" {{\n  triggers = {{ value = {trigger} }}\n}}\n'
        for number, trigger in enumerate(triggers)
    )
    return {"main.tf": "\n".join(texts)}


def modules(size):
    """Module instances of five resources each, heavy in expressions. The size is rounded down."""
    text = f"""\
module "service" {{
  source   = "./service"
  for_each = {{ for number, _ in split("", format("%{max(1, size // 5)}s", "")) : "Unit ${{number}}" => number }}
  name     = each.key
  settings = {{ number = each.value, zones = ["a", "b", "c"], tags = {{ Team = "team-${{each.value % 7}}" }} }}
}}

output "services" {{
  value = {{ for name, service in module.service : name => service.id }}
}}
"""
    return {"main.tf": text, "service/main.tf": SERVICE_MODULE}


def sets(size):
    """Resources with large sets of nested blocks. The size counts those blocks."""
    text = f"""\
resource "archive_file" "bundle" {{
  count       = {max(1, size // SET_SIZE)}
  type        = "zip"
  output_path = "bundles/${{count.index}}.zip"

  dynamic "source" {{
    for_each = range({min(size, SET_SIZE)})
    content {{
      filename = "file-${{source.value}}.txt"
      content  = "${{count.index}}:${{source.value}}"
    }}
  }}
}}
"""
    return {"main.tf": text}


def slow(size):
    """Each create and delete takes the provider 50 ms, and is journalled as a change to a real object would be."""
    text = f"""\
resource "time_sleep" "wait" {{
  count            = {size}
  create_duration  = "50ms"
  destroy_duration = "50ms"
}}
"""
    return {"main.tf": text, "berm.toml": "[types.time_sleep]\nstate_only = false\n"}


def builtin(size):
    """No provider process at all, which leaves the engine and its start-up."""
    text = f"""\
resource "terraform_data" "item" {{
  for_each = {{ for number, _ in split("", format("%{size}s", "")) : "item-${{number}}" => number }}
  input    = {{ name = each.key, ports = [each.value, each.value + 1] }}
}}
"""
    return {
        "main.tf": text,
        "marker.tf": MARKER.replace("null_resource", "terraform_data").replace("triggers", "triggers_replace"),
    }


SHAPES = {shape.__name__: shape for shape in (count, indexed, blocks, modules, chain, sets, slow, builtin)}


def write_shape(name, size, directory):
    # Shapes that count in batches get the whole size, so that a round size gives whole batches.
    files = {"marker.tf": MARKER} | SHAPES[name](size if name in ("modules", "sets") else size - 1)
    for relative, text in files.items():
        path = directory / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
