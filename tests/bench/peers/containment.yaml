# The decision that company.py describes. Cerbos stores no data, so the caller sends the issue's lineage and
# the boundaries that are set. The agent's own comes first, since it is the likeliest to refuse.
apiVersion: api.cerbos.dev/v1
resourcePolicy:
  resource: issue
  version: default
  rules:
    - roles: [contained]
      actions: ["issue:read", "issue:comment", "issue:mutate"]
      effect: EFFECT_ALLOW
      condition:
        match:
          expr: >-
            R.attr.company == P.attr.company && R.attr.boundaries.all(limit,
              limit.company == R.attr.company && (
                has(limit.root) && limit.root in R.attr.lineage ||
                has(limit.projects) && R.attr.project in limit.projects ||
                has(limit.issues) && R.id in limit.issues))
