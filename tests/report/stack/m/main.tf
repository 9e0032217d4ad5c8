variable "x" {
  description = "d"
  type        = string
  validation {
    condition     = var.x != ""
    error_message = "no"
  }
}
resource "null_resource" "n" {
  for_each = toset(["a"])
  triggers = { x = var.x, k = each.key }
}
output "id" {
  value       = null_resource.n["a"].id
  description = "hi"
}
