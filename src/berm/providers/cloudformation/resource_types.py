"""What Berm knows of CloudFormation's resource types: which hold data, need a capability, or are replaced."""

from __future__ import annotations

from functools import cache
from typing import Any

from berm.aws.documents import resources, section
from berm.diagnostics import needing_extra
from berm.providers.cloudformation.schema import Stack
from berm.values.core import Path

NESTED_STACK = "AWS::CloudFormation::Stack"

_PETS = """
Backup::BackupVault Cassandra::Keyspace Cassandra::Table CodeArtifact::Repository CodeCommit::Repository
Cognito::UserPool DSQL::Cluster DocDB::DBCluster DocDB::DBInstance DocDBElastic::Cluster DynamoDB::GlobalTable
DynamoDB::Table EC2::Volume ECR::PublicRepository ECR::Repository EFS::FileSystem EKS::Cluster EMR::Cluster
ElastiCache::CacheCluster ElastiCache::ReplicationGroup ElastiCache::ServerlessCache Elasticsearch::Domain
FSx::FileSystem FSx::Volume KMS::Key KMS::ReplicaKey Kinesis::Stream Logs::LogGroup AmazonMQ::Broker MSK::Cluster
MSK::ServerlessCluster MemoryDB::Cluster Neptune::DBCluster Neptune::DBInstance NeptuneGraph::Graph
OpenSearchServerless::Collection OpenSearchService::Domain Organizations::Account QLDB::Ledger RDS::DBCluster
RDS::DBInstance RDS::GlobalCluster Redshift::Cluster RedshiftServerless::Namespace Route53::HostedZone S3::Bucket
S3Express::DirectoryBucket S3Tables::Table S3Tables::TableBucket S3Vectors::Index S3Vectors::VectorBucket SDB::Domain
SQS::Queue SecretsManager::Secret Serverless::SimpleTable Timestream::Database Timestream::Table
"""
PETS = frozenset(f"AWS::{name}" for name in _PETS.split())

_IAM_NAMES = ("GroupName", "InstanceProfileName", "ManagedPolicyName", "RoleName", "UserName")
_NAMED_IAM_TYPES = tuple(f"AWS::IAM::{name.removesuffix('Name')}" for name in _IAM_NAMES)


def capabilities(stack: Stack) -> list[str]:
    """Where a macro or a remote template decides the resources, every capability may be needed."""
    return sorted(f"CAPABILITY_{name}" for name in _needed(stack.template, stack))


def _needed(template: Any, stack: Stack) -> set[str]:
    if template is None or has_macros(template):
        return {"AUTO_EXPAND", "IAM", "NAMED_IAM"}
    needed = set()
    for resource in resources(template).values():
        kind, properties = resource["Type"], section(resource, "Properties")
        if kind == NESTED_STACK or kind.endswith("::MODULE"):
            needed |= _needed(stack.nested_template(properties.get("TemplateURL")), stack)
        elif kind.startswith("AWS::IAM::"):
            is_named = kind in _NAMED_IAM_TYPES and f"{kind.rpartition(':')[2]}Name" in properties
            needed.add("NAMED_IAM" if is_named else "IAM")
    return needed


def has_macros(template: Any) -> bool:
    return "Transform" in section(template) or "'Fn::Transform'" in str(template)


def is_custom(type_name: str) -> bool:
    return type_name.startswith("Custom::") or type_name == "AWS::CloudFormation::CustomResource"


@cache
def replacing_paths(type_name: str, region: str) -> tuple[list[Path], list[Path]]:
    """The properties whose change always replaces the resource, and those whose change may."""
    with needing_extra("CloudFormation", "cloudformation"):
        from cfnlint.schema import PROVIDER_SCHEMA_MANAGER, ResourceNotFoundError
    try:
        schema = PROVIDER_SCHEMA_MANAGER.get_resource_schema(region, type_name).schema
    except ResourceNotFoundError:
        return [], [()]
    always, maybe = (
        [tuple(pointer.split("/*")[0].split("/")[2:]) for pointer in schema.get(key, ())]
        for key in ("createOnlyProperties", "conditionalCreateOnlyProperties")
    )
    return list(always), [()] if is_custom(type_name) else list(maybe)
