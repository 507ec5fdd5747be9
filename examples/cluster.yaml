# A tenant Kubernetes cluster that rents its workers from this installation. It needs hearth to run as root.
#
#   hearth apply -f examples/cluster.yaml
#   hearth wait cluster/demo --for=condition=Ready
#   hearth cluster kubeconfig demo > demo.kubeconfig
apiVersion: hearth.internal/v1alpha1
kind: Cluster
metadata:
  name: demo
spec:
  workers:
    min: 0
    max: 3
    memory: 1Gi
    idleSeconds: 300
