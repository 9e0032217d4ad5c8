"""Names for one kind of thing across formats, and the matching of a query against types and addresses."""

from __future__ import annotations

import re
from fnmatch import translate
from functools import cache

from berm.diagnostics import error
from berm.fleet.records import Resource

# Each line: Terraform types, CloudFormation types, Kubernetes kinds (ACK's among them), ARM types, Python constructs.
# "ack:s3/Bucket" and "cdk:s3.Bucket" are short for the full names. CDK's Cfn classes are read as CloudFormation types.
_KINDS = {
    "bucket": "aws_s3_bucket google_storage_bucket azurerm_storage_container AWS::S3::Bucket ack:s3/Bucket "
    "s3.aws.upbound.io/Bucket storage.cnrm.cloud.google.com/StorageBucket "
    "Microsoft.Storage/storageAccounts/blobServices/containers cdk:s3.Bucket pulumi_aws.s3.Bucket "
    "pulumi_aws.s3.BucketV2 berm.*.PrivateBucket",
    "bucket_policy": "aws_s3_bucket_policy AWS::S3::BucketPolicy cdk:s3.BucketPolicy pulumi_aws.s3.BucketPolicy",
    "storage_account": "azurerm_storage_account Microsoft.Storage/storageAccounts",
    "kms_key": "aws_kms_key aws_kms_replica_key aws_kms_external_key google_kms_crypto_key azurerm_key_vault_key "
    "AWS::KMS::Key AWS::KMS::ReplicaKey ack:kms/Key Microsoft.KeyVault/vaults/keys cdk:kms.Key pulumi_aws.kms.Key",
    "load_balancer": "aws_lb aws_alb aws_elb azurerm_lb azurerm_application_gateway "
    "AWS::ElasticLoadBalancing*::LoadBalancer ack:elbv2/LoadBalancer Microsoft.Network/loadBalancers "
    "Microsoft.Network/applicationGateways cdk:elasticloadbalancing*LoadBalancer pulumi_aws.lb.LoadBalancer",
    "listener": "aws_lb_listener aws_alb_listener AWS::ElasticLoadBalancingV2::Listener ack:elbv2/Listener "
    "cdk:elasticloadbalancingv2.*Listener pulumi_aws.lb.Listener",
    "queue": "aws_sqs_queue azurerm_servicebus_queue azurerm_storage_queue AWS::SQS::Queue ack:sqs/Queue "
    "Microsoft.ServiceBus/namespaces/queues cdk:sqs.Queue pulumi_aws.sqs.Queue berm.*.WorkQueue",
    "topic": "aws_sns_topic google_pubsub_topic azurerm_servicebus_topic AWS::SNS::Topic ack:sns/Topic "
    "Microsoft.ServiceBus/namespaces/topics cdk:sns.Topic pulumi_aws.sns.Topic",
    "database": "aws_db_instance aws_rds_cluster google_sql_database_instance azurerm_mssql_database "
    "azurerm_postgresql_flexible_server azurerm_mysql_flexible_server AWS::RDS::DBInstance AWS::RDS::DBCluster "
    "ack:rds/DBInstance ack:rds/DBCluster Microsoft.Sql/servers/databases Microsoft.DBfor*/flexibleServers "
    "cdk:rds.DatabaseInstance cdk:rds.DatabaseCluster pulumi_aws.rds.Instance pulumi_aws.rds.Cluster",
    "table": "aws_dynamodb_table AWS::DynamoDB::Table AWS::DynamoDB::GlobalTable AWS::Serverless::SimpleTable "
    "ack:dynamodb/Table cdk:dynamodb.Table cdk:dynamodb.TableV2 pulumi_aws.dynamodb.Table",
    "volume": "aws_ebs_volume aws_efs_file_system google_compute_disk azurerm_managed_disk "
    "kubernetes_persistent_volume* AWS::EC2::Volume AWS::EFS::FileSystem PersistentVolume PersistentVolumeClaim "
    "ack:efs/FileSystem Microsoft.Compute/disks cdk:ec2.Volume cdk:efs.FileSystem",
    "function": "aws_lambda_function google_cloudfunctions*_function azurerm_*_function_app AWS::Lambda::Function "
    "AWS::Serverless::Function ack:lambda/Function cdk:lambda*Function pulumi_aws.lambda_.Function",
    "role": "aws_iam_role AWS::IAM::Role ack:iam/Role cdk:iam.Role pulumi_aws.iam.Role",
    "network": "aws_vpc google_compute_network azurerm_virtual_network AWS::EC2::VPC ack:ec2/VPC "
    "Microsoft.Network/virtualNetworks cdk:ec2.Vpc pulumi_aws.ec2.Vpc berm.*.Network",
    "security_group": "aws_security_group google_compute_firewall azurerm_network_security_group "
    "AWS::EC2::SecurityGroup ack:ec2/SecurityGroup Microsoft.Network/networkSecurityGroups cdk:ec2.SecurityGroup "
    "pulumi_aws.ec2.SecurityGroup",
    "machine": "aws_instance google_compute_instance azurerm_*virtual_machine AWS::EC2::Instance ack:ec2/Instance "
    "Microsoft.Compute/virtualMachines cdk:ec2.Instance pulumi_aws.ec2.Instance",
    "cluster": "aws_eks_cluster google_container_cluster azurerm_kubernetes_cluster AWS::EKS::Cluster ack:eks/Cluster "
    "Microsoft.ContainerService/managedClusters cdk:eks.Cluster pulumi_aws.eks.Cluster",
    "secret": "aws_secretsmanager_secret google_secret_manager_secret azurerm_key_vault_secret kubernetes_secret "
    "kubernetes_secret_v1 AWS::SecretsManager::Secret Secret Microsoft.KeyVault/vaults/secrets "
    "cdk:secretsmanager.Secret pulumi_aws.secretsmanager.Secret",
    "deployment": "kubernetes_deployment kubernetes_deployment_v1 apps/Deployment",
}
KIND_NAMES = tuple(_KINDS)


class Selector:
    """A query: kinds, types, addresses and patterns of them, with commas between."""

    def __init__(self, query: str) -> None:
        words = [word.strip() for word in query.split(",")]
        if not all(words):
            raise error("Invalid query", "Give a type, kind or address, such as aws_s3_bucket or bucket.")
        patterns = [_expanded(each) for word in words for each in _KINDS.get(word, word).split()]
        # The operator's kind for a Terraform type.
        own = [each for word in words for each in _KINDS.get(word, "").split() if each.isidentifier()]
        patterns += [f"resources.berm.dev/{each.title().replace('_', '')}" for each in own]
        self._type = re.compile("|".join(map(_type_pattern, patterns)))
        self._address = re.compile("|".join(rf"(?:.*\.module\.[^.]*\.|module\.[^.]*\.)?{_glob(w)}" for w in words))
        self._names = {word for word in words if word not in _KINDS and "*" not in word}
        self._has_addresses = any("." in word or "/" in word for word in words)
        self.has_type = cache(lambda name: self._type.match(name) is not None)

    def selects(self, resource: Resource) -> bool:
        return self.has_type(resource.type) or self.has_address(resource.address)

    def has_address(self, address: str) -> bool:
        """Module prefixes and instance keys may be left out."""
        if address in self._names:
            return True
        return self._has_addresses and any(map(self._address.match, (address, without_keys(address))))


def without_keys(address: str) -> str:
    return re.sub(r'\[(?:\d+|"(?:[^"\\]|\\.)*")\]', "", address) if "[" in address else address


def _expanded(pattern: str) -> str:
    if pattern.startswith("ack:"):
        return pattern[4:].replace("/", ".services.k8s.aws/")
    return f"aws_cdk.aws_{pattern[4:]}" if pattern.startswith("cdk:") else pattern


def _glob(pattern: str) -> str:
    return translate(pattern.replace("[", "[[]"))


def _type_pattern(pattern: str) -> str:
    """ARM's types have no fixed case, nor do CDK's names for CloudFormation's. A Kubernetes group may be left out."""
    if "::" in pattern or pattern.lower().startswith("microsoft."):
        return f"(?i:{_glob(pattern)})"
    return rf"(?:[a-z0-9.-]+/)?{_glob(pattern)}" if pattern[0].isupper() else _glob(pattern)
