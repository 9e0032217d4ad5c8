{{- if true }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels:
    release: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
{{- end }}
