variable "names" {
  type = set(string)
}

variable "key" {}

resource "aws_s3_bucket" "this" {
  for_each = var.names
  bucket   = "shop-${each.key}"
}

resource "aws_sns_topic" "uploads" {
  kms_master_key_id = var.key
}
