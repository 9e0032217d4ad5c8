@secure()
param admin string = 'hunter2'
param tls string = 'TLS1_0'

resource account 'Microsoft.Storage/storageAccounts@2023-01-01' = if (true) {
  name: 'st${uniqueString(resourceGroup().id, 'a}')}'
  properties: {
    minimumTlsVersion: tls // old
    login: admin
  }
  resource blobs 'blobServices' = {
    name: 'default'
  }
}

resource sites 'Microsoft.Web/sites@2022-09-01' = [for n in range(0, 2): {
  name: '${account.name}-${n}'
}]
