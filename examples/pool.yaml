# hearth apply -f examples/pool.yaml
# hearth run job --pool sandboxes --rm -- hostname
apiVersion: hearth.internal/v1alpha1
kind: Pool
metadata:
  name: sandboxes
spec:
  size: 2
  template:
    spec:
      egress: none
      allow:
        - { to: pypi.org, ports: [443] }
        - { to: "*.pythonhosted.org", ports: [443] }
      idleSeconds: 300
      ttlSeconds: 3600
      stopGraceSeconds: 0
