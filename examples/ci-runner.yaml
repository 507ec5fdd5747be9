# A VM for one job. It runs its user data and powers off. Its log is kept until it is deleted, an hour on.
#
#   hearth apply -f examples/ci-runner.yaml
#   hearth logs -f ci-runner
#   hearth get vm ci-runner -o wide     # shows whether it succeeded
#
# For real jobs, name an image that has your tools, and start your CI system's runner in the script.
# Keep its registration token in a Secret, and name that in userDataSecret.
apiVersion: hearth.internal/v1alpha1
kind: VirtualMachine
metadata:
  name: ci-runner
spec:
  image: starter
  cpus: 1
  memory: 256Mi
  disk: 4Gi
  egress: internet # no host, private or link-local address
  restartPolicy: Never
  ttlSeconds: 3600 # also ends a job that hangs; add deleteOnStop if the log goes elsewhere
  userData: |
    #!/bin/sh
    trap 'echo "the job ended with status $?"; poweroff' EXIT
    set -e
    mkdir /job && cd /job
    seq 1 1000 >numbers
    test "$(sort -n -r numbers | head -n 1)" = 1000
