# One object, `it`, of each type whose lookup moto can answer quickly, in another region than the provider's.

locals {
  region      = "eu-west-1"
  statement   = { Effect = "Allow", Action = "s3:GetObject", Resource = "arn:aws:s3:::parent/*" }
  permissions = jsonencode({ Version = "2012-10-17", Statement = [local.statement] })
  policy      = jsonencode({ Version = "2012-10-17", Statement = [merge(local.statement, { Principal = "*" })] })
  trust = jsonencode({ Version = "2012-10-17", Statement = [{
    Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "lambda.amazonaws.com" }
  }] })
}

resource "aws_s3_bucket" "parent" {
  region = local.region
  bucket = "parent"
}

resource "aws_s3_bucket" "it" {
  region = local.region
  bucket = "sought"
}

resource "aws_s3_bucket_policy" "it" {
  region = local.region
  bucket = aws_s3_bucket.parent.id
  policy = local.policy
}

resource "aws_s3_bucket_public_access_block" "it" {
  region            = local.region
  bucket            = aws_s3_bucket.parent.id
  block_public_acls = true
}

resource "aws_s3_bucket_versioning" "it" {
  region = local.region
  bucket = aws_s3_bucket.parent.id
  versioning_configuration { status = "Enabled" }
}

resource "aws_s3_bucket_cors_configuration" "it" {
  region = local.region
  bucket = aws_s3_bucket.parent.id
  cors_rule {
    allowed_methods = ["GET"]
    allowed_origins = ["*"]
  }
}

resource "aws_s3_bucket_notification" "it" {
  region      = local.region
  bucket      = aws_s3_bucket.parent.id
  eventbridge = true
}

resource "aws_s3_bucket_ownership_controls" "it" {
  region = local.region
  bucket = aws_s3_bucket.parent.id
  rule { object_ownership = "ObjectWriter" }
}

resource "aws_s3_bucket_server_side_encryption_configuration" "it" {
  region = local.region
  bucket = aws_s3_bucket.parent.id
  rule {
    apply_server_side_encryption_by_default { sse_algorithm = "AES256" }
  }
}

resource "aws_s3_bucket_website_configuration" "it" {
  region = local.region
  bucket = aws_s3_bucket.parent.id
  index_document { suffix = "index.html" }
}

resource "aws_s3_object" "it" {
  region  = local.region
  bucket  = aws_s3_bucket.parent.id
  key     = "folder/sought"
  content = "text"
}

resource "aws_iam_role" "parent" {
  name               = "parent"
  assume_role_policy = local.trust
}

resource "aws_iam_user" "parent" {
  name = "parent"
}

resource "aws_iam_group" "parent" {
  name = "parent"
}

resource "aws_iam_policy" "parent" {
  name   = "parent"
  policy = local.permissions
}

resource "aws_iam_role" "it" {
  name               = "sought"
  assume_role_policy = local.trust
}

resource "aws_iam_user" "it" {
  name = "sought"
}

resource "aws_iam_group" "it" {
  name = "sought"
}

resource "aws_iam_policy" "it" {
  name   = "sought"
  path   = "/team/"
  policy = local.permissions
}

resource "aws_iam_account_password_policy" "it" {
  minimum_password_length = 12
}

resource "aws_iam_role_policy" "it" {
  name   = "sought"
  role   = aws_iam_role.parent.name
  policy = local.permissions
}

resource "aws_iam_role_policy_attachment" "it" {
  role       = aws_iam_role.parent.name
  policy_arn = aws_iam_policy.parent.arn
}

resource "aws_iam_user_policy" "it" {
  name   = "sought"
  user   = aws_iam_user.parent.name
  policy = local.permissions
}

resource "aws_iam_user_policy_attachment" "it" {
  user       = aws_iam_user.parent.name
  policy_arn = aws_iam_policy.parent.arn
}

resource "aws_iam_group_policy" "it" {
  name   = "sought"
  group  = aws_iam_group.parent.name
  policy = local.permissions
}

resource "aws_iam_group_policy_attachment" "it" {
  group      = aws_iam_group.parent.name
  policy_arn = aws_iam_policy.parent.arn
}

resource "aws_sns_topic" "parent" {
  region = local.region
  name   = "parent"
}

resource "aws_sns_topic" "it" {
  region = local.region
  name   = "sought"
}

resource "aws_sns_topic_policy" "it" {
  region = local.region
  arn    = aws_sns_topic.parent.arn
  policy = local.policy
}

resource "aws_cloudwatch_event_rule" "parent" {
  region              = local.region
  name                = "parent"
  schedule_expression = "rate(1 hour)"
}

resource "aws_cloudwatch_event_rule" "it" {
  region              = local.region
  name                = "sought"
  schedule_expression = "rate(1 hour)"
}

resource "aws_cloudwatch_event_target" "it" {
  region    = local.region
  rule      = aws_cloudwatch_event_rule.parent.name
  target_id = "sought"
  arn       = aws_sns_topic.parent.arn
}

resource "aws_cloudwatch_event_bus" "it" {
  region = local.region
  name   = "sought"
}

resource "aws_cloudwatch_metric_alarm" "it" {
  region              = local.region
  alarm_name          = "sought"
  comparison_operator = "LessThanThreshold"
  evaluation_periods  = 1
  metric_name         = "m"
  namespace           = "n"
  period              = 60
  statistic           = "Sum"
}

resource "aws_cloudwatch_dashboard" "it" {
  region         = local.region
  dashboard_name = "sought"
  dashboard_body = jsonencode({ widgets = [] })
}

resource "aws_cloudwatch_log_group" "parent" {
  region = local.region
  name   = "/logs/parent"
}

resource "aws_cloudwatch_log_group" "it" {
  region = local.region
  name   = "/logs/sought"
}

resource "aws_cloudwatch_log_metric_filter" "it" {
  region         = local.region
  name           = "sought"
  log_group_name = aws_cloudwatch_log_group.parent.name
  pattern        = ""
  metric_transformation {
    name      = "m"
    namespace = "n"
    value     = "1"
  }
}

resource "aws_cloudwatch_log_resource_policy" "it" {
  region          = local.region
  policy_name     = "sought"
  policy_document = local.policy
}

resource "aws_ecr_repository" "parent" {
  region = local.region
  name   = "parent"
}

resource "aws_ecr_repository" "it" {
  region = local.region
  name   = "sought"
}

resource "aws_ecr_repository_policy" "it" {
  region     = local.region
  repository = aws_ecr_repository.parent.name
  policy     = local.policy
}

resource "aws_ecr_lifecycle_policy" "it" {
  region     = local.region
  repository = aws_ecr_repository.parent.name
  policy = jsonencode({ rules = [{
    rulePriority = 1
    selection    = { tagStatus = "any", countType = "imageCountMoreThan", countNumber = 9 }
    action       = { type = "expire" }
  }] })
}

resource "aws_ssm_parameter" "it" {
  region = local.region
  name   = "/team/sought"
  type   = "String"
  value  = "text"
}

resource "aws_ssm_document" "it" {
  region        = local.region
  name          = "sought"
  document_type = "Command"
  content       = jsonencode({ schemaVersion = "2.2", description = "d", mainSteps = [{ action = "aws:runShellScript", name = "a" }] })
}

resource "aws_db_parameter_group" "it" {
  region = local.region
  name   = "sought"
  family = "postgres16"
}

resource "aws_glue_job" "it" {
  region   = local.region
  name     = "sought"
  role_arn = aws_iam_role.parent.arn
  command { script_location = "s3://parent/job.py" }
}

resource "aws_backup_vault" "it" {
  region = local.region
  name   = "sought"
}

resource "aws_key_pair" "it" {
  region     = local.region
  key_name   = "sought"
  public_key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOBgV5R8MStPuT7gPpUInvKhXSGGkKs7NL33/0EoBYYH"
}

resource "aws_ses_domain_identity" "it" {
  region = local.region
  domain = "example.com"
}

resource "aws_vpc" "parent" {
  region     = local.region
  cidr_block = "10.0.0.0/16"
}

resource "aws_internet_gateway" "parent" {
  region = local.region
  vpc_id = aws_vpc.parent.id
}

resource "aws_route_table" "parent" {
  region = local.region
  vpc_id = aws_vpc.parent.id
}

resource "aws_route" "it" {
  region                 = local.region
  route_table_id         = aws_route_table.parent.id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id             = aws_internet_gateway.parent.id
}
