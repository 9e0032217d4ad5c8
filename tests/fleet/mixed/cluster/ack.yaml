apiVersion: s3.services.k8s.aws/v1alpha1
kind: Bucket
metadata:
  name: reports
spec:
  name: acme-reports
---
apiVersion: elbv2.services.k8s.aws/v1alpha1
kind: Listener
metadata:
  name: web
spec:
  protocol: HTTPS
  sslPolicy: ELBSecurityPolicy-2016-08
---
apiVersion: rds.services.k8s.aws/v1alpha1
kind: DBInstance
metadata:
  name: main
spec:
  kmsKeyRef:
    from:
      name: data
