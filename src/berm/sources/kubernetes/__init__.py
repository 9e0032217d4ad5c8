"""The formats that render to Kubernetes objects. Each gives `module.declare` a function that renders."""
