# One plan across a CloudFormation stack, a Terraform resource and a Kubernetes object. Apply it, then apply again with
# -var release=2 and an image that cannot start: the Deployment fails, and all three go back to release 1.

terraform {
  required_providers {
    local = { source = "hashicorp/local" }
  }
}

variable "release" {
  type    = string
  default = "1"
}

variable "image" {
  type    = string
  default = "registry.k8s.io/pause:3.10"
}

module "queue" {
  source     = "./queue"
  stack_name = "joined-queue"
  Release    = var.release
}

resource "local_file" "settings" {
  filename = "${path.module}/settings.env"
  content  = "QUEUE=${module.queue.Arn}\nRELEASE=${var.release}\n"
}

module "worker" {
  source    = "./worker"
  namespace = "default"
  IMAGE     = var.image
  SETTINGS  = local_file.settings.content
}
