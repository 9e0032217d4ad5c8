terraform {
  required_providers {
    tls = { source = "hashicorp/tls", version = "> 1", configuration_aliases = [tls.other] }
  }
}
resource "tls_private_key" "default" { algorithm = "ED25519" }
resource "tls_private_key" "other" {
  provider  = tls.other
  algorithm = tls_private_key.default.algorithm
}
resource "random_id" "inherited" { byte_length = 1 }
resource "null_resource" "implied" {}
