# yaml-language-server: $schema=../../docs/apply.schema.json
#
# The commands are relative to where `paddock runner` is started: here, this file's folder.

projects:
  - name: support

agents:
  # What a bridge files is contained and quarantined, so this agent needs no policy to be held to its ticket.
  - name: triager
    command: [./triager.sh]
    timeout: 5m
