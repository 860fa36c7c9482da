#!/usr/bin/env bash
# Writes a directory to standard output as an OCI image archive with one layer.
#
# Usage: pack.sh DIRECTORY NAME:TAG CONFIG
# CONFIG is the JSON of the image's `config`.
set -euo pipefail
root=$1
name=$2
config=$3
layout=$(mktemp -d)
trap 'rm -rf "$layout"' EXIT
mkdir -p "$layout/blobs/sha256"

# Stores standard input as a blob, and prints the `digest` and `size` fields of its descriptor.
blob() {
  local digest
  cat >"$layout/new"
  digest=$(sha256sum <"$layout/new" | cut -d ' ' -f 1)
  printf '"digest": "sha256:%s", "size": %s' "$digest" "$(wc -c <"$layout/new")"
  mv "$layout/new" "$layout/blobs/sha256/$digest"
}

type=application/vnd.oci.image
architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
layer=$(tar -C "$root" --sort name --mtime @0 --owner 0 --group 0 --numeric-owner -c . | blob)
# The layer is not compressed, so its diff id is the quoted digest in its descriptor.
diff_id=$(cut -d ' ' -f 2 <<<"${layer%,*}")
config_blob=$(blob <<JSON
{"architecture": "$architecture", "os": "linux", "config": $config,
 "rootfs": {"type": "layers", "diff_ids": [$diff_id]}}
JSON
)
manifest=$(blob <<JSON
{"schemaVersion": 2, "mediaType": "$type.manifest.v1+json",
 "config": {"mediaType": "$type.config.v1+json", $config_blob},
 "layers": [{"mediaType": "$type.layer.v1.tar", $layer}]}
JSON
)
cat >"$layout/index.json" <<JSON
{"schemaVersion": 2, "manifests": [{"mediaType": "$type.manifest.v1+json", $manifest,
 "annotations": {"io.containerd.image.name": "$name",
                 "org.opencontainers.image.ref.name": "${name##*:}"}}]}
JSON
echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
tar -C "$layout" -c blobs index.json oci-layout
