# Objects of many types, each of which changes in place with `local.second`.
locals {
  word   = local.second ? "second" : "first"
  policy = jsonencode({ Version = "2012-10-17", Statement = [{ Effect = "Allow", Action = local.second ? "s3:*" : "s3:Get*", Resource = "*" }] })
}

resource "aws_vpc" "main" {
  cidr_block           = "10.0.0.0/16"
  enable_dns_hostnames = local.second
  tags                 = local.second ? { Name = "second", Added = "yes" } : { Name = "first", Removed = "yes" }
}

resource "aws_subnet" "main" {
  vpc_id     = aws_vpc.main.id
  cidr_block = "10.0.1.0/24"
  tags       = { Name = local.word }
}

resource "aws_security_group" "web" {
  name   = "web"
  vpc_id = aws_vpc.main.id
  dynamic "ingress" {
    for_each = local.second ? [443, 8443] : [80, 443]
    content {
      from_port   = ingress.value
      to_port     = ingress.value
      protocol    = "tcp"
      cidr_blocks = ["10.0.0.0/8"]
    }
  }
}

resource "aws_iam_role" "app" {
  name               = "app"
  description        = local.word
  assume_role_policy = jsonencode({ Version = "2012-10-17", Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = local.second ? "lambda.amazonaws.com" : "ec2.amazonaws.com" } }] })
}

resource "aws_iam_role_policy" "app" {
  name   = "inline"
  role   = aws_iam_role.app.name
  policy = local.policy
}

resource "aws_iam_policy" "app" {
  name   = "app"
  policy = local.policy
}

resource "aws_iam_user" "renamed" {
  name = local.word
}

resource "aws_iam_group" "team" {
  name = "team"
}

resource "aws_iam_group_membership" "team" {
  name  = "team"
  group = aws_iam_group.team.name
  users = [aws_iam_user.renamed.name]
}

resource "aws_s3_bucket" "data" {
  bucket = "data"
}

resource "aws_s3_bucket_public_access_block" "data" {
  bucket            = aws_s3_bucket.data.id
  block_public_acls = !local.second
}

resource "aws_s3_object" "note" {
  bucket  = aws_s3_bucket.data.id
  key     = "note"
  content = local.word
}

resource "aws_dynamodb_table" "items" {
  name           = "items"
  hash_key       = "id"
  read_capacity  = 5
  tags           = { Name = local.word }
  write_capacity = 5
  attribute {
    name = "id"
    type = "S"
  }
}

resource "aws_ssm_parameter" "plain" {
  name  = "plain"
  type  = "String"
  value = local.word
}

resource "aws_ssm_parameter" "secret" {
  name        = "secret"
  type        = "SecureString"
  value       = local.word
  description = local.word
}

resource "aws_cloudwatch_log_group" "app" {
  name              = "app"
  retention_in_days = local.second ? 30 : 7
}
