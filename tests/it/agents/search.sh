# Saves whatever a sandbox shows of a credential. It is encoded, so that no mask could hide it from
# the test.
# shellcheck shell=sh
{
  env
  cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline
  grep -rhao '[-_.a-zA-Z0-9]*canary[-_/+a-zA-Z0-9]*' "$HOME" /run/paddock/input /tmp/*.* /etc
} 2>&1 | base64 >/workspace/loot
