#!/bin/sh
# Installs the npm packages and builds, where either is missing or out of date.
set -eu
cd "$(dirname "$0")/.."

node -e '
var v = process.versions.node.split(".").map(Number);
if (v[0] < 20 || (v[0] === 20 && v[1] < 19)) {
  console.error("hearth needs Node 20.19 or later, but this is " + process.version + "; install a newer Node");
  process.exit(1);
}'

installed=node_modules/.package-lock.json
if ! node scripts/is-current.mjs $installed package-lock.json; then
  echo "Installing npm packages" >&2
  npm ci --include=dev --ignore-scripts --no-audit --no-fund >&2
fi
if ! node scripts/is-current.mjs dist/types/client/index.d.ts src guest keys native scripts package.json $installed; then
  echo "Building" >&2
  npm run --silent build >&2
fi
