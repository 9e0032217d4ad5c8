terraform {
  required_providers {
    aws = { source = "hashicorp/aws", version = ">= 5.0" }
  }
}

variable "name" {
  default = "shop"
}

locals {
  settings = { key = aws_kms_key.main.arn, name = "${var.name}-logs" }
}

resource "aws_kms_key" "main" {
  lifecycle {
    prevent_destroy = true
  }
}

# Kept for a year.
resource "aws_s3_bucket" "logs" {
  bucket = local.settings.name
}

resource "aws_sqs_queue" "orders" {
  kms_master_key_id = local.settings.key
}

module "storage" {
  source = "./modules/storage"
  names  = ["images", "videos"]
  key    = local.settings.key
}

resource "aws_lb_listener" "https" {
  load_balancer_arn = "arn:aws:elasticloadbalancing:us-east-1:111111111111:loadbalancer/app/shop/1"
  protocol          = "HTTPS"
  ssl_policy        = "ELBSecurityPolicy-2016-08" # audited yearly

  default_action {
    type = "forward"
  }
}

resource "aws_lb_listener" "http" {
  load_balancer_arn = "arn:aws:elasticloadbalancing:us-east-1:111111111111:loadbalancer/app/shop/1"
  protocol          = "HTTP"

  default_action {
    type = "forward"
  }
}
