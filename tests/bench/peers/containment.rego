# The decision that company.py describes. Lineages are stored with the issues, so no tree is walked here.
package containment

default allow := false

allow if {
	input.action in {"issue:read", "issue:comment", "issue:mutate"}
	agent := data.agents[input.agent]
	issue := data.issues[input.issue]
	agent.company == issue.company
	covers(agent.boundary, issue)
	admits(data.projects[issue.project], issue)
	admits(issue, issue)
}

admits(holder, issue) if {
	not holder.boundary
} else if {
	covers(holder.boundary, issue)
}

covers(boundary, issue) := false if {
	boundary.company != issue.company
} else if {
	boundary.root in issue.lineage
} else if {
	issue.project in boundary.projects
} else if {
	input.issue in boundary.issues
}
