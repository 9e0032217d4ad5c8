# A pretend deployment, made of the built-in terraform_data resource: it needs no account and no provider, and
# creates nothing but a state file. Change a value below and apply again to see an update or a replacement.

variable "release" {
  description = "The version of every service. Changing it replaces them."
  type        = string
  default     = "1.0.0"

  validation {
    condition     = length(split(".", var.release)) == 3
    error_message = "A release has three parts, as in 1.2.3."
  }
}

variable "services" {
  description = "The services to run, by name."
  type        = map(object({ port = number, replicas = optional(number, 1) }))
  default = {
    api = { port = 8080, replicas = 2 }
    web = { port = 3000 }
  }
}

resource "terraform_data" "network" {
  input = { cidr = "10.0.0.0/16" }
}

resource "terraform_data" "service" {
  for_each = var.services

  input = {
    address  = "${cidrhost(terraform_data.network.output.cidr, 10 + index(keys(var.services), each.key))}:${each.value.port}"
    replicas = each.value.replicas
  }
  triggers_replace = var.release

  lifecycle {
    create_before_destroy = true
  }
}

output "addresses" {
  value = { for name, service in terraform_data.service : name => service.output.address }
}
