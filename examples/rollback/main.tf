# The rollback that the README shows. Run `berm init` and `berm apply`, and then ask for a subnet outside the network:
#
#   berm apply -var zones=3 -var public_cidr=10.1.0.0/24
#
# It uses the AWS account and region of your environment. `berm destroy` removes it.

variable "zones" {
  type    = number
  default = 1
}

variable "public_cidr" {
  type    = string
  default = ""
}

resource "aws_vpc" "main" {
  cidr_block = "10.0.0.0/16"
  tags       = { Zones = var.zones }
}

resource "aws_subnet" "private" {
  count      = var.zones
  vpc_id     = aws_vpc.main.id
  cidr_block = cidrsubnet(aws_vpc.main.cidr_block, 8, count.index)
}

resource "aws_security_group" "database" {
  vpc_id = aws_vpc.main.id

  ingress {
    protocol    = "tcp"
    from_port   = 5432
    to_port     = 5432
    cidr_blocks = aws_subnet.private[*].cidr_block
  }
}

resource "aws_subnet" "public" {
  count      = var.public_cidr == "" ? 0 : 1
  vpc_id     = aws_vpc.main.id
  cidr_block = var.public_cidr
  depends_on = [aws_security_group.database]
}
