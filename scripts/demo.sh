#!/bin/sh
# What `npm start` does once hearth is built.
set -eu
cd "$(dirname "$0")/.."
hearth() { node dist/hearth.js "$@"; }

hearth up
if [ -n "$(hearth get vm demo --ignore-not-found -o name)" ]; then hearth start demo; else hearth run demo; fi
echo
echo '$ hearth exec demo -- uname -a'
hearth exec demo -- uname -a </dev/null
cat <<END

Next, put the command on your PATH with "npm link", or use "node dist/hearth.js", and try:

  hearth ssh demo                      a shell in the guest
  hearth get vm                        list your VMs
  hearth run job --rm -- cat /etc/os-release
  hearth apply -f examples/vm.yaml     declare a VM
  hearth down                          stop everything; --purge also removes the disks
END
