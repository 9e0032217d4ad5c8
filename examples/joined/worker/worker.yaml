# Berm fills in a Template's parameters by itself, so this works on any cluster.
apiVersion: template.openshift.io/v1
kind: Template
metadata:
  name: worker
parameters:
  - name: IMAGE
  - name: SETTINGS
objects:
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: joined-worker
    spec:
      selector:
        matchLabels: {app: joined-worker}
      template:
        metadata:
          labels: {app: joined-worker}
        spec:
          containers:
            - name: worker
              image: ${IMAGE}
              env:
                - name: SETTINGS
                  value: ${SETTINGS}
