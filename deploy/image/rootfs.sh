#!/usr/bin/env bash
# Assembles the image's files in a new directory.
#
# Usage: rootfs.sh PADDOCK DIRECTORY
#
# It takes git, a static busybox and the public CA certificates from this machine, and needs patchelf.
# Everything that a run's pod needs goes in /opt/paddock, with its own loader and libraries, so that
# it also works when it is copied into any other image.
set -euo pipefail
paddock=${1:?give the paddock binary}
root=${2:?give a new directory}

fail() {
  echo "$1" >&2
  exit 1
}

for program in git busybox patchelf strip; do
  command -v $program >/dev/null || fail "$program is needed"
done
if ldd "$(command -v busybox)" >/dev/null 2>&1; then
  fail "busybox must be static, as Debian's busybox-static is"
fi

# bundle PROGRAM PREFIX NAME: copies a program to PREFIX/bin/NAME, and its libraries to PREFIX/lib.
bundle() {
  local program=$1 prefix=$2 copy=$root$2/bin/$3 loader
  loader=$(patchelf --print-interpreter "$program")
  mkdir -p "$root$prefix"/{bin,lib}
  strip -o "$copy" "$program"
  ldd "$program" | awk '$3 ~ /^\// { print $3 }' | xargs cp -L -t "$root$prefix/lib" "$loader"
  patchelf --set-interpreter "$prefix/lib/${loader##*/}" "$copy"
  patchelf --force-rpath --set-rpath "$prefix/lib" "$copy"
}

mkdir "$root"
bundle "$paddock" /opt/paddock paddock
bundle "$(command -v git)" /opt/paddock git
cp "$(command -v busybox)" "$root/opt/paddock/bin"
for applet in $(busybox --list | grep -vx busybox); do
  ln -s busybox "$root/opt/paddock/bin/$applet"
done

# Only the runner fetches over the network, so this stays out of /opt/paddock, which runs receive.
bundle "$(git --exec-path)/git-remote-http" /opt/git git-remote-http
ln -s git-remote-http "$root/opt/git/bin/git-remote-https"

mkdir -p "$root"/{etc/ssl/certs,licenses,tmp,usr}
cp "$(dirname "$0")"/../../{LICENSE,NOTICE} "$root/licenses"
"$(dirname "$0")/../release/notices.sh" >"$root/licenses/THIRD-PARTY.txt"
ln -s /opt/paddock/bin "$root/bin"
ln -s /opt/paddock/bin "$root/usr/bin"
cp -L /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs"
echo 'paddock:x:10001:10001::/tmp:/bin/sh' >"$root/etc/passwd"
echo 'paddock:x:10001:' >"$root/etc/group"
chmod -R u=rwX,go=rX "$root"
chmod 1777 "$root/tmp"
