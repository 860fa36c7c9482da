#!/usr/bin/env bash
# Writes a directory to standard output as an OCI image archive:  pack.sh DIRECTORY NAME:TAG CONFIG
# CONFIG is the JSON of the image's `config`.
set -euo pipefail
root=$1 name=$2 config=$3
layout=$(mktemp -d)
trap 'rm -rf "$layout"' EXIT
mkdir -p "$layout/blobs/sha256"

# Stores its input, and prints the two fields that refer to it.
blob() {
  local digest
  cat >"$layout/new"
  digest=$(sha256sum <"$layout/new" | cut -d ' ' -f 1)
  printf '"digest": "sha256:%s", "size": %s' "$digest" "$(wc -c <"$layout/new")"
  mv "$layout/new" "$layout/blobs/sha256/$digest"
}

type=application/vnd.oci.image
processor=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
layer=$(tar -C "$root" --sort name --mtime @0 --owner 0 --group 0 --numeric-owner -c . | blob)
settings=$(blob <<JSON
{"architecture": "$processor", "os": "linux", "config": $config, "rootfs": {"type": "layers", "diff_ids": [$(cut -d ' ' -f 2 <<<"${layer%,*}")]}}
JSON
)
manifest=$(blob <<JSON
{"schemaVersion": 2, "mediaType": "$type.manifest.v1+json", "config": {"mediaType": "$type.config.v1+json", $settings},
 "layers": [{"mediaType": "$type.layer.v1.tar", $layer}]}
JSON
)
cat >"$layout/index.json" <<JSON
{"schemaVersion": 2, "manifests": [{"mediaType": "$type.manifest.v1+json", $manifest,
 "annotations": {"io.containerd.image.name": "$name", "org.opencontainers.image.ref.name": "${name##*:}"}}]}
JSON
echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
tar -C "$layout" -c blobs index.json oci-layout
