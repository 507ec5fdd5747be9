# A small VM from the starter image.
#
#   hearth apply -f examples/vm.yaml
#   hearth wait vm/example --for=condition=Ready --timeout=2m
#   hearth ssh example
apiVersion: hearth.internal/v1alpha1
kind: VirtualMachine
metadata:
  name: example
spec:
  image: starter
  cpus: 1
  memory: 128Mi
  disk: 1Gi
