# Two VMs that reach each other by name, on any hosts. Needs hearth to run as root.
#   hearth apply -f examples/network.yaml
#   hearth ssh left -- ping -c 1 right
apiVersion: hearth.internal/v1alpha1
kind: Network
metadata: { name: lab }
spec: { cidr: 10.77.0.0/24 }
---
apiVersion: hearth.internal/v1alpha1
kind: VirtualMachine
metadata: { name: left }
spec: { network: lab }
---
apiVersion: hearth.internal/v1alpha1
kind: VirtualMachine
metadata: { name: right }
spec: { network: lab }
