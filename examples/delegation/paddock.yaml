# yaml-language-server: $schema=../../docs/apply.schema.json
#
# The commands are relative to where `paddock runner` is started: here, this file's folder.

agents:
  - name: lead
    command: [./lead.sh]

  - name: reviewer
    command: [../reviewer.sh]
    concurrency: 3
    timeout: 10m
