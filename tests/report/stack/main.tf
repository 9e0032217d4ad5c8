terraform {
  required_providers {
    random = { source = "hashicorp/random", version = ">= 3.0, < 9" }
  }
}
provider "tls" {}
provider "tls" {
  alias = "b"
  proxy { from_env = false }
}
variable "v" {
  type    = number
  default = 0
}
variable "secret" {
  default   = "hunter2"
  sensitive = true
}
variable "nothing" { default = null }
locals { l = { a = [1.5] } }

resource "random_password" "p" { length = 8 }
resource "tls_private_key" "k" {
  provider  = tls.b
  algorithm = "ED25519"
  lifecycle {
    postcondition {
      condition     = self.id != ""
      error_message = "No id."
    }
  }
}
resource "tls_cert_request" "r" {
  private_key_pem = tls_private_key.k.private_key_pem
  dns_names       = slice(["a", "b", "c", "d", "e"], 0, 4 + var.v)
  subject {
    common_name  = "name${var.v}"
    organization = "same"
  }
}
resource "terraform_data" "shapes" {
  count = 1
  triggers_replace = {
    "a b"     = var.v
    id        = "kept"
    secret    = "${var.secret}${var.v}"
    numbers   = [[1, 2, 3, 4, 5, 6, 7, 8], [1, 2, 3, 9, 5, 6, 7, 8, 10]][var.v]
    objects   = [[{ a = 1, b = 2 }, { a = 5 }], [{ a = 2, b = 2 }]][var.v]
    retyped   = [[1], { a = 1 }][var.v]
    set       = [null, "a"][var.v]
    unset     = ["a", null][var.v]
    json      = jsonencode({ a = var.v, b = [1, 2], c = null, e = {} })
    spaces    = ["{\"a\":1}", "{ \"a\": 1}"][var.v]
    lines     = "a\nb\n${var.v}\n"
    empty     = [[], {}, ""]
    local     = local.l.a[0]
    context   = [path.module, terraform.workspace, count.index]
    collected = length([for each in module.m : each.id])
    one       = module.m[0].id
    all       = length(module.m[*].id)
  }
  depends_on = [module.m, random_password.p]
  provisioner "local-exec" { command = "echo ${self.id}" }
}
resource "terraform_data" "shrinks" {
  count = 2 - var.v
  input = "a\n\nb"
}
resource "terraform_data" "updated" { input = "v${var.v}" }
resource "terraform_data" "triggered" {
  lifecycle {
    create_before_destroy = true
    replace_triggered_by  = [terraform_data.updated]
  }
}
module "m" {
  source     = "./m"
  count      = 1
  x          = "v${var.v}"
  depends_on = [tls_private_key.k]
}
check "c" {
  assert {
    condition     = var.v == 0
    error_message = "Not zero."
  }
}
output "plain" { value = { a = var.v, b = 2 } }
output "partly_known" { value = { a = terraform_data.shapes[0].id, b = 1 } }
output "unknown" { value = terraform_data.shapes[0].id }
output "called" { value = upper("a") }
output "secret" {
  value      = "${var.secret}${var.v}"
  sensitive  = true
  depends_on = [random_password.p]
}
module "passed" {
  source    = "./passed"
  providers = { tls = tls.b, tls.other = tls }
  for_each  = toset(["a.b"])
}
