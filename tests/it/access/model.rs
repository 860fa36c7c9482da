//! Seeded random sequences of calls, checked against a small model of the rules.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::rig::{Client, Text, World, scale};

const STEPS: usize = 250;

/// Issues, projects and agents are their positions in the model's lists.
#[derive(Clone, Copy, Debug)]
enum Scope {
    Subtree(usize),
    Only(usize),
    Project(usize),
}

#[derive(Default)]
struct Issue {
    id: String,
    parent: Option<usize>,
    project: Option<usize>,
    policy: Option<Scope>,
    inherited: Vec<Scope>,
    /// The caller whose untrusted words the title is.
    marked_by: Option<usize>,
    from_bridge: bool,
}

#[derive(Clone, PartialEq)]
enum Kind {
    Task,
    SkillTest,
    Watchdog,
    Bridge,
}

#[derive(Clone)]
struct Caller {
    api: Client,
    kind: Kind,
    run: String,
    agent: usize,
    issue: usize,
    snapshot: Vec<Scope>,
    live: bool,
}

struct Model<'a> {
    world: &'a World,
    random: Rng,
    projects: Vec<String>,
    agents: Vec<(String, Option<Scope>)>,
    issues: Vec<Issue>,
    callers: Vec<Caller>,
    /// How many answers were no, and how many yes.
    answers: [usize; 2],
}

impl Model<'_> {
    fn chain(&self, issue: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(issue), |issue| self.issues[*issue].parent)
    }

    fn is_under(&self, issue: usize, root: usize) -> bool {
        self.chain(issue).any(|above| above == root)
    }

    fn scopes(&self, agent: usize, issue: usize) -> Vec<Scope> {
        let of_issues = self.chain(issue).flat_map(|i| {
            self.issues[i]
                .inherited
                .iter()
                .copied()
                .chain(self.issues[i].policy)
        });
        self.agents[agent].1.into_iter().chain(of_issues).collect()
    }

    fn boundary(&self, caller: &Caller) -> Vec<Scope> {
        if caller.kind == Kind::Bridge {
            Vec::new()
        } else {
            [
                self.scopes(caller.agent, caller.issue),
                caller.snapshot.clone(),
            ]
            .concat()
        }
    }

    fn is_inside(&self, scopes: &[Scope], issue: usize) -> bool {
        scopes.iter().all(|scope| match *scope {
            Scope::Subtree(root) => self.is_under(issue, root),
            Scope::Only(only) => issue == only,
            Scope::Project(project) => self.issues[issue].project == Some(project),
        })
    }

    fn may(&self, caller: &Caller, method: &str, target: usize) -> bool {
        let boundary = self.boundary(caller);
        let writes = method != "GetIssue";
        let is_report = method == "AddComment"
            && boundary.is_empty()
            && self.issues[caller.issue].parent == Some(target);
        let by_kind = match caller.kind {
            Kind::Bridge => {
                self.issues[target].from_bridge
                    || (method == "CreateIssue" && target == caller.issue)
            }
            Kind::SkillTest => target == caller.issue && method != "CreateIssue",
            Kind::Task => !writes || self.is_under(target, caller.issue) || is_report,
            Kind::Watchdog => !writes || self.is_under(target, caller.issue),
        };
        let by_trust = match method {
            "ReopenIssue" => boundary.is_empty(),
            "CreateIssue" => !boundary.iter().any(|scope| matches!(scope, Scope::Only(_))),
            _ => true,
        };
        caller.live && by_kind && by_trust && self.is_inside(&boundary, target)
    }

    fn pick_issue(&mut self) -> usize {
        self.random.usize(..self.issues.len())
    }

    fn pick_policy(&mut self, near: usize) -> (Option<Scope>, Value) {
        let chain: Vec<_> = self.chain(near).collect();
        let root = chain[self.random.usize(..chain.len())];
        let project = self.random.usize(..2);
        match self.random.usize(..8) {
            0..3 => (
                Some(Scope::Subtree(root)),
                json!({"boundary": {"root_issue_id": self.issues[root].id}}),
            ),
            3 => (
                Some(Scope::Only(near)),
                json!({"boundary": {"issue_ids": {"items": [self.issues[near].id]}}}),
            ),
            4 => (
                Some(Scope::Project(project)),
                json!({"boundary": {"project_ids": {"items": [self.projects[project]]}}}),
            ),
            _ => (None, json!({})),
        }
    }

    async fn administer(&mut self) {
        let world = self.world;
        let issue = self.pick_issue();
        let agent = self.random.usize(..self.agents.len());
        match self.random.usize(..10) {
            0..3 => {
                let parent = Some(issue).filter(|_| self.random.u8(..4) > 0);
                let project = self.random.usize(..2);
                let fields = json!({"parent_id": parent.map(|p| &self.issues[p].id), "project_id": self.projects[project]});
                self.issues.push(Issue {
                    id: world.issue(fields).await,
                    parent,
                    project: Some(project),
                    ..Issue::default()
                });
            }
            3 => {
                let (scope, policy) = self.pick_policy(issue);
                world
                    .admin
                    .ok(
                        "SetIssuePolicy",
                        json!({"issue_id": self.issues[issue].id, "policy": policy}),
                    )
                    .await;
                self.issues[issue].policy = scope;
            }
            4 => {
                let (scope, policy) = self.pick_policy(issue);
                world
                    .declare(
                        "agents",
                        json!({"name": format!("a{agent}"), "policy": policy}),
                    )
                    .await;
                self.agents[agent].1 = scope;
            }
            5 if self.callers.len() > 1 => {
                let ended = self.random.usize(1..self.callers.len());
                world
                    .admin
                    .ok("CancelRun", json!({"run_id": self.callers[ended].run}))
                    .await;
                self.callers[ended].live = false;
            }
            _ => self.start_run(agent, issue).await,
        }
    }

    async fn start_run(&mut self, agent: usize, issue: usize) {
        if self
            .callers
            .iter()
            .any(|caller| caller.live && caller.issue == issue)
        {
            return;
        }
        let kinds = [
            (Kind::Task, "TASK"),
            (Kind::Task, "TASK"),
            (Kind::SkillTest, "SKILL_TEST"),
            (Kind::Watchdog, "WATCHDOG"),
        ];
        let (kind, name) = self.random.choice(kinds).unwrap();
        let id = &self.issues[issue].id;
        self.world
            .admin
            .ok("AssignIssue", json!({"issue_id": id}))
            .await;
        let run = self
            .world
            .queue(
                &self.agents[agent].0,
                id,
                json!({"kind": format!("RUN_KIND_{name}")}),
            )
            .await;
        let claimed = self.world.claim(&run, "600s").await;
        let snapshot = self.scopes(agent, issue);
        assert_eq!(
            claimed.is_ok(),
            self.is_inside(&snapshot, issue),
            "claim of {issue} under {snapshot:?}: {:?}",
            claimed.err()
        );
        self.callers.extend(claimed.map(|claimed| Caller {
            api: claimed.api,
            kind,
            run,
            agent,
            issue,
            snapshot,
            live: true,
        }));
    }

    async fn act(&mut self) {
        // Mostly a live caller, since an ended one is refused everything.
        let picks: Vec<_> = (0..4)
            .map(|_| self.random.usize(..self.callers.len()))
            .collect();
        let who = picks
            .iter()
            .copied()
            .find(|who| self.callers[*who].live)
            .unwrap_or(picks[0]);
        let caller = self.callers[who].clone();
        let near = self
            .chain(caller.issue)
            .take(2)
            .chain((0..self.issues.len()).filter(|i| self.is_under(*i, caller.issue)));
        let near: Vec<_> = near.collect();
        let target = if self.random.u8(..4) > 0 {
            self.random.choice(near).unwrap()
        } else {
            self.pick_issue()
        };
        let id = self.issues[target].id.clone();
        let boundary = self.boundary(&caller);
        let marked_by = Some(who).filter(|_| caller.kind == Kind::Bridge || !boundary.is_empty());

        let method = self
            .random
            .choice([
                "GetIssue",
                "AddComment",
                "UpdateIssue",
                "ReopenIssue",
                "CreateIssue",
                "ListIssues",
            ])
            .unwrap();
        let body = match method {
            "ListIssues" => return self.check_list(who).await,
            "AddComment" => json!({"issue_id": id, "body": "b"}),
            "UpdateIssue" => json!({"issue_id": id, "title": "t"}),
            "CreateIssue" => json!({"parent_id": id, "title": "t"}),
            _ => json!({"issue_id": id}),
        };
        let outcome = caller.api.call(method, body).await;
        let allowed = self.may(&caller, method, target);
        assert_eq!(
            !outcome.as_ref().is_err_and(|error| error.is_refusal()),
            allowed,
            "{method} of {target} under {boundary:?}: {outcome:?}"
        );
        self.answers[usize::from(allowed)] += 1;
        match (method, outcome) {
            ("UpdateIssue", Ok(_)) => self.issues[target].marked_by = marked_by,
            ("CreateIssue", Ok(made)) => {
                let from_bridge = caller.kind == Kind::Bridge;
                self.issues.push(Issue {
                    id: made["issue"]["id"].text(),
                    parent: Some(target),
                    project: self.issues[target].project,
                    policy: from_bridge.then_some(Scope::Subtree(self.issues.len())),
                    inherited: boundary,
                    marked_by,
                    from_bridge,
                });
            }
            _ => {}
        }
    }

    async fn check_list(&self, who: usize) {
        let caller = &self.callers[who];
        let listed = caller
            .api
            .list("ListIssues", json!({}))
            .await
            .unwrap_or_default();
        let listed: BTreeSet<_> = listed
            .iter()
            .map(|issue| (issue["id"].text(), issue["title"]["withheld"] == true))
            .collect();
        let is_withheld = |issue: &Issue| {
            issue.marked_by.is_some_and(|author| author != who) && caller.snapshot.is_empty()
        };
        let readable = self
            .issues
            .iter()
            .enumerate()
            .filter(|(i, _)| self.may(caller, "GetIssue", *i));
        assert_eq!(
            listed,
            readable
                .map(|(_, issue)| (issue.id.clone(), is_withheld(issue)))
                .collect()
        );
    }
}

#[tokio::test]
async fn random_sequences_of_calls_agree_with_the_model() {
    let mut answers = [0; 2];
    for seed in 0..scale(2, 40) as u64 {
        println!("seed {seed}");
        let world = &World::new().await;
        let root = world.issue(json!({})).await;
        let api = world
            .keyed(json!({"bridge": {"parent_issue_ids": [root]}}))
            .await;
        let mut model = Model {
            world,
            random: Rng::with_seed(seed),
            projects: vec![
                world.declare("projects", json!({"name": "p0"})).await,
                world.declare("projects", json!({"name": "p1"})).await,
            ],
            agents: vec![
                (world.agent("a0").await, None),
                (world.agent("a1").await, None),
                (world.agent("a2").await, None),
            ],
            issues: vec![Issue {
                id: root,
                ..Issue::default()
            }],
            callers: vec![Caller {
                api,
                kind: Kind::Bridge,
                run: String::new(),
                agent: 0,
                issue: 0,
                snapshot: Vec::new(),
                live: true,
            }],
            answers,
        };
        for _ in 0..STEPS {
            if model.random.u8(..3) == 0 {
                model.administer().await
            } else {
                model.act().await
            }
        }
        answers = model.answers;
    }
    assert!(answers.iter().all(|count| *count > 40), "{answers:?}");
}
