"""One real object under two resource types: the removal has to come before the create."""

ROLE = """
resource "aws_iam_role" "app" {
  name               = "app"
  assume_role_policy = jsonencode({ Version = "2012-10-17", Statement = [] })
}
resource "aws_iam_policy" "read" {
  name   = "read"
  policy = jsonencode({ Version = "2012-10-17", Statement = [{ Effect = "Allow", Action = "s3:*", Resource = "*" }] })
}
resource "aws_vpc" "main" { cidr_block = "10.0.0.0/16" }
"""
GROUP = """ "web" {
  name     = "web"
  port     = 80
  protocol = "HTTP"
  vpc_id   = aws_vpc.main.id
  target_group_health {
    dns_failover { minimum_healthy_targets_count = 1 }
    unhealthy_state_routing { minimum_healthy_targets_count = 1 }
  }
}
"""
OLD = f"""{ROLE}
resource "aws_iam_policy_attachment" "read" {{
  name       = "read"
  roles      = [aws_iam_role.app.name]
  policy_arn = aws_iam_policy.read.arn
}}
resource "aws_alb_target_group" {GROUP}
resource "local_file" "note" {{
  filename = "note.txt"
  content  = "old"
}}
"""
NEW = f"""{ROLE}
resource "aws_iam_role_policy_attachment" "read" {{
  role       = aws_iam_role.app.name
  policy_arn = aws_iam_policy.read.arn
}}
resource "aws_lb_target_group" {GROUP}
resource "local_sensitive_file" "note" {{
  filename = "note.txt"
  content  = "new"
}}
"""


def test_a_change_of_type_keeps_the_object_and_so_does_its_rollback(stack, moto, tmp_path):
    def live():
        policies = moto.client("iam").list_attached_role_policies(RoleName="app")["AttachedPolicies"]
        groups = moto.client("elbv2").describe_target_groups()["TargetGroups"]
        names = [each["PolicyName"] for each in policies] + [each["TargetGroupName"] for each in groups]
        return [*names, (tmp_path / "note.txt").read_text()]

    stack.apply(OLD)
    stack.apply(NEW)
    assert live() == ["read", "web", "new"]

    assert stack.roll_back() == {
        "aws_alb_target_group.web": "restored",
        "aws_iam_policy_attachment.read": "restored",
        "local_file.note": "restored",
        "aws_iam_role_policy_attachment.read": "removed",
        "aws_lb_target_group.web": "removed",
        "local_sensitive_file.note": "removed",
    }
    assert live() == ["read", "web", "old"]
    stack.assert_is(OLD)
