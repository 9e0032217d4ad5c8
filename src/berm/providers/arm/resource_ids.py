"""What a resource id says: its name in a plan, its type, and whether that type holds data."""

from __future__ import annotations

_PETS = """
    AAD/domainServices AnalysisServices/servers ApiManagement/service AppConfiguration/configurationStores
    Automation/automationAccounts AzureActiveDirectory/b2cDirectories Batch/batchAccounts Cache/redis
    Cache/redisEnterprise/databases CognitiveServices/accounts Compute/disks Compute/galleries/images/versions
    Compute/images Compute/snapshots Compute/virtualMachines Compute/virtualMachineScaleSets ConfidentialLedger/ledgers
    ContainerRegistry/registries ContainerService/managedClusters Dashboard/grafana Databricks/workspaces
    DataFactory/factories DataLakeStore/accounts DataProtection/backupVaults/backupInstances
    DBforMariaDB/servers/databases DBforMySQL/flexibleServers/databases DBforMySQL/servers/databases
    DBforPostgreSQL/flexibleServers/databases DBforPostgreSQL/serverGroupsv2 DBforPostgreSQL/servers/databases
    Devices/IotHubs DigitalTwins/digitalTwinsInstances DocumentDB/cassandraClusters/dataCenters DocumentDB/mongoClusters
    DocumentDB/databaseAccounts/cassandraKeyspaces/tables DocumentDB/databaseAccounts/gremlinDatabases/graphs
    DocumentDB/databaseAccounts/mongodbDatabases/collections DocumentDB/databaseAccounts/sqlDatabases/containers
    DocumentDB/databaseAccounts/tables ElasticSan/elasticSans/volumeGroups/volumes EventHub/clusters
    EventHub/namespaces/eventhubs HDInsight/clusters HealthcareApis/services HealthcareApis/workspaces/dicomservices
    HealthcareApis/workspaces/fhirservices Insights/components KeyVault/managedHSMs/keys KeyVault/vaults/keys
    KeyVault/vaults/secrets Kusto/clusters/databases MachineLearningServices/workspaces Monitor/accounts
    NetApp/netAppAccounts/capacityPools/volumes Network/dnsZones Network/privateDnsZones
    OperationalInsights/workspaces/tables Purview/accounts RecoveryServices/vaults RedHatOpenShift/openShiftClusters
    RecoveryServices/vaults/backupFabrics/protectionContainers/protectedItems Resources/deploymentStacks
    Resources/resourceGroups Search/searchServices ServiceBus/namespaces/queues ServiceFabric/clusters
    ServiceBus/namespaces/topics/subscriptions Sql/managedInstances/databases Sql/servers/databases
    Storage/storageAccounts/blobServices/containers Storage/storageAccounts/fileServices/shares
    Storage/storageAccounts/queueServices/queues Storage/storageAccounts/tableServices/tables
    StorageCache/amlFilesystems Synapse/workspaces/sqlPools
"""


def is_pet(type_name: str) -> bool:
    """So is the parent of a pet, whose deletion takes its children along."""
    start = f"{type_name.lower()}/"
    return any(f"microsoft.{each}/".startswith(start) for each in _PETS.lower().split())


def cannot_be_deleted(resource_id: str) -> bool:
    """By Resource Manager, and so by a stack."""
    return type_of(resource_id).lower() in ("microsoft.keyvault/vaults/secrets", "microsoft.keyvault/vaults/keys")


def type_of(resource_id: str) -> str:
    steps = resource_id.strip("/").split("/")
    kinds = steps[::2]
    starts = [index for index, kind in enumerate(kinds[:-1]) if kind.lower() == "providers"]
    if not starts:
        return "Microsoft.Resources/resourceGroups" if kinds[-1].lower() == "resourcegroups" else "(unknown type)"
    return "/".join([steps[2 * starts[-1] + 1], *kinds[starts[-1] + 1 :]])


def part_name(resource_id: str, scope: str) -> str:
    """Without what the stack's own id says already."""
    for start in (f"{scope}/providers/", f"{scope}/"):
        if resource_id.lower().startswith(start.lower()):
            return resource_id[len(start) :]
    return resource_id
