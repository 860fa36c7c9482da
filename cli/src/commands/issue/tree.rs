//! `paddock issue tree`: draws issues under their parents.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use paddock_api::{
    Error,
    runs::{ListSituationsRequest, NextStep, Situation},
};

use super::situation::{self, AgentNames, headline, issue_of};
use crate::{
    print::{line, note},
    session::Session,
};

/// Prints the tree below `root_id`. Without a root, it prints every tree that has work under way.
pub async fn tree(root_id: Option<String>, Session { api, print, .. }: &Session) -> Result<()> {
    let request = ListSituationsRequest {
        root_id: root_id.clone().unwrap_or_default(),
        ..Default::default()
    };
    let situations = situation::list(api, request).await?;
    if root_id.is_some() && situations.is_empty() {
        return Err(Error::not_found("issue").into());
    }

    let forest = Forest::new(&situations);
    let mut rows = Vec::new();
    for root in &forest.roots {
        let tree = forest.rows_from(root);
        if root_id.is_some() || tree.iter().any(Row::has_work_under_way) {
            rows.extend(tree);
        }
    }

    if print.json {
        let shown: Vec<Situation> = rows.iter().map(|row| row.situation.clone()).collect();
        return print.each(&shown);
    }
    if rows.is_empty() {
        note("no work is under way");
    }
    let names = AgentNames::load(api).await;
    for row in rows {
        let headline = headline(row.situation, &names)?;
        line(format_args!("{}{headline}", row.prefix))?;
    }
    Ok(())
}

/// Issues arranged by their parents.
struct Forest<'a> {
    /// The issues that have no parent, or whose parent was not listed.
    roots: Vec<&'a Situation>,
    children_by_parent_id: BTreeMap<String, Vec<&'a Situation>>,
}

/// One line of a drawn tree.
struct Row<'a> {
    situation: &'a Situation,
    /// The lines that are drawn to the left of this issue.
    prefix: String,
    /// The lines that continue to the left of this issue's children.
    children_prefix: String,
}

impl Row<'_> {
    fn has_work_under_way(&self) -> bool {
        self.situation.next_step() != NextStep::NoneNeeded
    }
}

impl<'a> Forest<'a> {
    fn new(situations: &'a [Situation]) -> Self {
        let ids: BTreeSet<String> = situations.iter().map(|one| issue_of(one).id).collect();
        let mut roots = Vec::new();
        let mut children_by_parent_id: BTreeMap<String, Vec<&Situation>> = BTreeMap::new();
        for situation in situations {
            let parent_id = issue_of(situation).parent_id;
            if ids.contains(&parent_id) {
                let siblings = children_by_parent_id.entry(parent_id).or_default();
                siblings.push(situation);
            } else {
                roots.push(situation);
            }
        }
        Self {
            roots,
            children_by_parent_id,
        }
    }

    /// Returns `root` and its descendants, depth first.
    fn rows_from(&self, root: &'a Situation) -> Vec<Row<'a>> {
        let mut rows = Vec::new();
        let mut stack = vec![Row {
            situation: root,
            prefix: String::new(),
            children_prefix: String::new(),
        }];
        while let Some(row) = stack.pop() {
            let children = self.children_of(row.situation);
            // They are pushed in reverse, so that the first child is popped first.
            for (index, child) in children.iter().enumerate().rev() {
                let is_last = index + 1 == children.len();
                let branch = if is_last { "└─ " } else { "├─ " };
                let trunk = if is_last { "   " } else { "│  " };
                stack.push(Row {
                    situation: child,
                    prefix: format!("{}{branch}", row.children_prefix),
                    children_prefix: format!("{}{trunk}", row.children_prefix),
                });
            }
            rows.push(row);
        }
        rows
    }

    fn children_of(&self, parent: &Situation) -> &[&'a Situation] {
        let children = self.children_by_parent_id.get(&issue_of(parent).id);
        children.map_or(&[], Vec::as_slice)
    }
}

#[cfg(test)]
mod tests {
    use paddock_api::runs::Issue;

    use super::*;

    fn situation(id: &str, parent_id: &str) -> Situation {
        let issue = Issue {
            id: id.into(),
            parent_id: parent_id.into(),
            ..Default::default()
        };
        Situation {
            issue: Some(issue),
            ..Default::default()
        }
    }

    #[test]
    fn children_are_drawn_in_order_under_their_parents() {
        let situations = [
            situation("root", "hidden"),
            situation("a", "root"),
            situation("b", "root"),
            situation("a1", "a"),
            situation("b1", "b"),
        ];
        let forest = Forest::new(&situations);
        assert_eq!(forest.roots.len(), 1);
        let lines: Vec<String> = forest
            .rows_from(forest.roots[0])
            .iter()
            .map(|row| format!("{}{}", row.prefix, issue_of(row.situation).id))
            .collect();
        assert_eq!(lines, ["root", "├─ a", "│  └─ a1", "└─ b", "   └─ b1"]);
    }
}
