# yaml-language-server: $schema=../docs/apply.schema.json
#
#   echo "a token" | paddock secret create registry
#   paddock apply -f examples/paddock.yaml --dry-run

projects:
  - name: outside-contributions
    # Every run on this project's issues is contained to the project, whichever agent it is.
    policy:
      authorizationPolicy:
        trustBoundary:
          mode: low_trust_review
          projectIds: [outside-contributions]
          allowedSecretBindingIds: [reviewer-registry]

skills:
  - name: review-checklist
    description: What to look for in an outside change
    instructions: |
      Read the build scripts and CI changes first.

agents:
  - name: lead
    instructions:
      AGENTS.md: Delegate outside changes to the reviewer, and act on its verdict.

  - name: reviewer
    command: [examples/reviewer.sh]
    skills: [review-checklist]
    env:
      LOG_LEVEL: info
    # This agent is always contained. As the highest-ranked source, it sets the most that it can be granted.
    policy:
      trustPreset: low_trust_review
      authorizationPolicy:
        trustBoundary:
          mode: low_trust_review
          allowedSecretBindingIds: [reviewer-registry]
          allowedToolClasses: [git.read, tests.local]

bindings:
  - name: reviewer-registry
    secret: registry
    agent: reviewer
    env: REGISTRY_TOKEN
