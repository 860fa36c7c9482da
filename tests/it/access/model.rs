//! Seeded random sequences of calls, checked against a small model of the rules.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::rig::{Client, Fixture, Text, scale};

const ACTIONS: usize = 250;

/// One limit of a boundary. Here and below, an issue, a project, an agent or a caller is known by
/// its index in the model's lists.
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
    /// The boundary of the caller that created it.
    inherited: Vec<Scope>,
    /// The untrusted caller that wrote the title, if one did.
    untrusted_author: Option<usize>,
    from_bridge: bool,
}

struct Agent {
    id: String,
    policy: Option<Scope>,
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
    /// Its boundary when it was claimed.
    snapshot: Vec<Scope>,
    live: bool,
}

struct Model<'a> {
    fixture: &'a Fixture,
    random: Rng,
    projects: Vec<String>,
    agents: Vec<Agent>,
    issues: Vec<Issue>,
    callers: Vec<Caller>,
    calls_allowed: usize,
    calls_refused: usize,
}

impl<'a> Model<'a> {
    /// Starts with one issue, and a bridge that may file under it.
    async fn new(fixture: &'a Fixture, seed: u64) -> Self {
        let root = Issue {
            id: fixture.issue(json!({})).await,
            ..Issue::default()
        };
        let owner = json!({"bridge": {"parent_issue_ids": [root.id]}});
        let bridge = Caller {
            api: fixture.keyed(owner).await,
            kind: Kind::Bridge,
            run: String::new(),
            agent: 0,
            issue: 0,
            snapshot: Vec::new(),
            live: true,
        };
        let mut projects = Vec::new();
        for name in ["p0", "p1"] {
            projects.push(fixture.declare("projects", json!({"name": name})).await);
        }
        let mut agents = Vec::new();
        for name in ["a0", "a1", "a2"] {
            let id = fixture.agent(name).await;
            agents.push(Agent { id, policy: None });
        }
        Self {
            fixture,
            random: Rng::with_seed(seed),
            projects,
            agents,
            issues: vec![root],
            callers: vec![bridge],
            calls_allowed: 0,
            calls_refused: 0,
        }
    }

    /// The issue, and then each one above it.
    fn ancestry(&self, issue: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(issue), |issue| self.issues[*issue].parent)
    }

    fn is_under(&self, issue: usize, root: usize) -> bool {
        self.ancestry(issue).any(|above| above == root)
    }

    /// The boundary that a run of `agent` on `issue` would get now.
    fn scopes(&self, agent: usize, issue: usize) -> Vec<Scope> {
        let mut scopes = Vec::from_iter(self.agents[agent].policy);
        for above in self.ancestry(issue) {
            scopes.extend(&self.issues[above].inherited);
            scopes.extend(self.issues[above].policy);
        }
        scopes
    }

    fn boundary(&self, caller: &Caller) -> Vec<Scope> {
        if caller.kind == Kind::Bridge {
            return Vec::new();
        }
        let mut scopes = self.scopes(caller.agent, caller.issue);
        scopes.extend(&caller.snapshot);
        scopes
    }

    fn is_inside(&self, scopes: &[Scope], issue: usize) -> bool {
        scopes.iter().all(|scope| match *scope {
            Scope::Subtree(root) => self.is_under(issue, root),
            Scope::Only(only) => issue == only,
            Scope::Project(project) => self.issues[issue].project == Some(project),
        })
    }

    /// Whether the rules let `caller` call `method` on the issue `target`.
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

    fn pick_policy(&mut self, near: usize) -> Option<Scope> {
        let ancestry: Vec<_> = self.ancestry(near).collect();
        let root = ancestry[self.random.usize(..ancestry.len())];
        let project = self.random.usize(..2);
        match self.random.usize(..8) {
            0..3 => Some(Scope::Subtree(root)),
            3 => Some(Scope::Only(near)),
            4 => Some(Scope::Project(project)),
            _ => None,
        }
    }

    fn policy_json(&self, policy: Option<Scope>) -> Value {
        let boundary = match policy {
            Some(Scope::Subtree(root)) => json!({"root_issue_id": self.issues[root].id}),
            Some(Scope::Only(issue)) => json!({"issue_ids": {"items": [self.issues[issue].id]}}),
            Some(Scope::Project(project)) => {
                json!({"project_ids": {"items": [self.projects[project]]}})
            }
            None => return json!({}),
        };
        json!({"boundary": boundary})
    }

    /// The admin creates an issue, changes a policy, or ends or starts a run.
    async fn act_as_admin(&mut self) {
        let fixture = self.fixture;
        let issue = self.pick_issue();
        let agent = self.random.usize(..self.agents.len());
        match self.random.usize(..10) {
            0..3 => {
                let is_root = self.random.u8(..4) == 0;
                self.create_issue(if is_root { None } else { Some(issue) })
                    .await;
            }
            3 => {
                self.issues[issue].policy = self.pick_policy(issue);
                let policy = self.policy_json(self.issues[issue].policy);
                let request = json!({"issue_id": self.issues[issue].id, "policy": policy});
                fixture.admin.ok("SetIssuePolicy", request).await;
            }
            4 => {
                self.agents[agent].policy = self.pick_policy(issue);
                let policy = self.policy_json(self.agents[agent].policy);
                let config = json!({"name": format!("a{agent}"), "policy": policy});
                fixture.declare("agents", config).await;
            }
            5 if self.callers.len() > 1 => {
                // The first caller is the bridge, which has no run.
                let ended = self.random.usize(1..self.callers.len());
                let request = json!({"run_id": self.callers[ended].run});
                fixture.admin.ok("CancelRun", request).await;
                self.callers[ended].live = false;
            }
            _ => self.start_run(agent, issue).await,
        }
    }

    async fn create_issue(&mut self, parent: Option<usize>) {
        let project = self.random.usize(..2);
        let parent_id = parent.map(|parent| &self.issues[parent].id);
        let fields = json!({"parent_id": parent_id, "project_id": self.projects[project]});
        self.issues.push(Issue {
            id: self.fixture.issue(fields).await,
            parent,
            project: Some(project),
            ..Issue::default()
        });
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
            (Kind::Task, "RUN_KIND_TASK"),
            (Kind::Task, "RUN_KIND_TASK"),
            (Kind::SkillTest, "RUN_KIND_SKILL_TEST"),
            (Kind::Watchdog, "RUN_KIND_WATCHDOG"),
        ];
        let (kind, kind_name) = self.random.choice(kinds).unwrap();
        let fixture = self.fixture;
        let issue_id = &self.issues[issue].id;
        let unassign = json!({"issue_id": issue_id});
        fixture.admin.ok("AssignIssue", unassign).await;
        let fields = json!({"kind": kind_name});
        let run = fixture
            .queue(&self.agents[agent].id, issue_id, fields)
            .await;
        let claimed = fixture.claim(&run, "600s").await;
        let snapshot = self.scopes(agent, issue);
        assert_eq!(
            claimed.is_ok(),
            self.is_inside(&snapshot, issue),
            "claim of {issue} under {snapshot:?}: {:?}",
            claimed.err()
        );
        if let Ok(claimed) = claimed {
            self.callers.push(Caller {
                api: claimed.api,
                kind,
                run,
                agent,
                issue,
                snapshot,
                live: true,
            });
        }
    }

    /// Mostly picks a live caller, since an ended one is refused everything.
    fn pick_caller(&mut self) -> usize {
        let picks: [_; 4] = std::array::from_fn(|_| self.random.usize(..self.callers.len()));
        let live = picks.into_iter().find(|pick| self.callers[*pick].live);
        live.unwrap_or(picks[0])
    }

    /// Mostly picks `own`, its parent or an issue below it, where the rules are finest.
    fn pick_target(&mut self, own: usize) -> usize {
        if self.random.u8(..4) == 0 {
            return self.pick_issue();
        }
        let mut near: Vec<_> = self.ancestry(own).take(2).collect();
        near.extend((0..self.issues.len()).filter(|issue| self.is_under(*issue, own)));
        self.random.choice(near).unwrap()
    }

    /// A run or the bridge makes a call, which must be refused exactly if the model says so.
    async fn act_as_caller(&mut self) {
        let who = self.pick_caller();
        let caller = self.callers[who].clone();
        let target = self.pick_target(caller.issue);
        let methods = [
            "GetIssue",
            "AddComment",
            "UpdateIssue",
            "ReopenIssue",
            "CreateIssue",
            "ListIssues",
        ];
        let method = self.random.choice(methods).unwrap();
        let id = &self.issues[target].id;
        let body = match method {
            "ListIssues" => return self.check_list(who).await,
            "AddComment" => json!({"issue_id": id, "body": "b"}),
            "UpdateIssue" => json!({"issue_id": id, "title": "t"}),
            "CreateIssue" => json!({"parent_id": id, "title": "t"}),
            _ => json!({"issue_id": id}),
        };
        let outcome = caller.api.call(method, body).await;

        let boundary = self.boundary(&caller);
        let is_refused = outcome.as_ref().is_err_and(|error| error.is_refusal());
        assert_eq!(
            !is_refused,
            self.may(&caller, method, target),
            "{method} of {target} under {boundary:?}: {outcome:?}"
        );
        if is_refused {
            self.calls_refused += 1;
        } else {
            self.calls_allowed += 1;
        }

        let from_bridge = caller.kind == Kind::Bridge;
        let untrusted_author = (from_bridge || !boundary.is_empty()).then_some(who);
        match (method, outcome) {
            ("UpdateIssue", Ok(_)) => self.issues[target].untrusted_author = untrusted_author,
            ("CreateIssue", Ok(created)) => self.issues.push(Issue {
                id: created["issue"]["id"].text(),
                parent: Some(target),
                project: self.issues[target].project,
                policy: from_bridge.then_some(Scope::Subtree(self.issues.len())),
                inherited: boundary,
                untrusted_author,
                from_bridge,
            }),
            _ => {}
        }
    }

    /// The caller lists exactly the issues that it may read, with the right titles withheld.
    async fn check_list(&self, who: usize) {
        let caller = &self.callers[who];
        let listed = caller.api.list("ListIssues", json!({})).await;
        let mut is_withheld = BTreeMap::new();
        for issue in listed.unwrap_or_default() {
            is_withheld.insert(issue["id"].text(), issue["title"]["withheld"] == true);
        }
        let mut expected = BTreeMap::new();
        for (index, issue) in self.issues.iter().enumerate() {
            if self.may(caller, "GetIssue", index) {
                let is_by_another = issue.untrusted_author.is_some_and(|author| author != who);
                expected.insert(
                    issue.id.clone(),
                    is_by_another && caller.snapshot.is_empty(),
                );
            }
        }
        assert_eq!(is_withheld, expected);
    }
}

#[tokio::test]
async fn random_sequences_of_calls_agree_with_the_model() {
    let mut allowed = 0;
    let mut refused = 0;
    for seed in 0..scale(2, 40) as u64 {
        println!("seed {seed}");
        let fixture = Fixture::new().await;
        let mut model = Model::new(&fixture, seed).await;
        for _ in 0..ACTIONS {
            if model.random.u8(..3) == 0 {
                model.act_as_admin().await;
            } else {
                model.act_as_caller().await;
            }
        }
        allowed += model.calls_allowed;
        refused += model.calls_refused;
    }
    assert!(
        allowed > 40 && refused > 40,
        "{allowed} allowed, {refused} refused"
    );
}
