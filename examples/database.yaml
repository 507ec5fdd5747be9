# PostgreSQL from its container image, with its data on a Volume that outlives the VM.
#
#   hearth apply -f examples/database.yaml
#   hearth wait vm/db --for=condition=Ready --timeout=10m
#   psql postgres://postgres:change-me@127.0.0.1:15432
apiVersion: hearth.internal/v1alpha1
kind: MachineImage
metadata:
  name: postgres
spec:
  oci: postgres:17-bookworm
---
apiVersion: hearth.internal/v1alpha1
kind: Volume
metadata:
  name: db-data
spec:
  size: 2Gi
---
apiVersion: hearth.internal/v1alpha1
kind: VirtualMachine
metadata:
  name: db
spec:
  image: postgres
  memory: 512Mi
  egress: none
  restartPolicy: Always
  volumes: [db-data]
  mounts:
    - { volume: db-data, path: /data }
  ports:
    - guest: 5432
      host: 15432
  entrypoint:
    env:
      - { name: POSTGRES_PASSWORD, value: change-me }
      - { name: PGDATA, value: /data/postgres }
