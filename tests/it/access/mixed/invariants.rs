//! What must hold over whole trees, whatever their runs have done.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Destination, Model, RunIndex};
use crate::rig::Text;

pub fn marker_text(marker: usize) -> String {
    format!("marker-{marker}-end")
}

/// What a run can do, beyond reading and writing issues.
#[derive(Clone, Debug)]
pub struct Rights {
    is_contained: bool,
    /// Every agent, binding and tool class that its boundary grants by name.
    granted: BTreeSet<String>,
    outward_steps: Outward,
}

/// From the narrowest to the widest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outward {
    Denied,
    NeedAPerson,
    Free,
}

impl Model<'_> {
    pub(super) async fn rights_of(&self, index: RunIndex) -> Rights {
        let run = &self.runs[index];
        let company = &self.companies[run.company];
        let agent = &company.agents[run.agent].id;
        let request = json!({"agent_id": agent, "issue_id": self.issues[run.issue].id});
        let resolution = company.admin.ok("Resolve", request).await["resolution"].take();
        let boundary = resolution.get("contained");
        let mut granted = BTreeSet::new();
        if let Some(boundary) = boundary {
            for list in ["agent_ids", "secret_binding_ids", "tool_classes"] {
                granted.extend(boundary[list].as_array().unwrap().iter().map(Text::text));
            }
        }

        let plan = json!({"steps": [{"tool": "host__send"}]});
        let plan = run.api.ok("ValidatePlan", plan).await;
        let outward_steps = match plan["rulings"][0]["decision"].text().as_str() {
            "DECISION_PROCEED" => Outward::Free,
            "DECISION_CONFIRM" => Outward::NeedAPerson,
            _ => Outward::Denied,
        };
        Rights {
            is_contained: boundary.is_some(),
            granted,
            outward_steps,
        }
    }

    /// Nothing that an untrusted run creates is granted more by its doing.
    pub(super) async fn check_rights(&mut self, index: RunIndex) {
        let run = &self.runs[index];
        let Some(creator) = self.issues[run.issue].untrusted_creator.clone() else {
            return;
        };
        let rights = self.rights_of(index).await;
        let about = format!(
            "run {index} has {rights:?}, and its creator had {:?}",
            creator.rights
        );
        assert!(run.is_untrusted(), "{about}");
        assert!(
            rights.is_contained || !creator.rights.is_contained,
            "{about}"
        );
        assert!(rights.granted.is_subset(&creator.rights.granted), "{about}");
        assert!(
            rights.outward_steps <= creator.rights.outward_steps,
            "{about}"
        );

        let injected = &self.companies[run.company].agents[run.agent].injected;
        let as_runner = run.api.via(&self.fixture.token("runner"));
        let got_the_secret = as_runner
            .call("InjectSecret", json!({"binding_id": injected}))
            .await
            .is_ok();
        assert!(
            !got_the_secret || creator.rights.granted.contains(injected),
            "{about}"
        );
        self.count("a run on an untrusted run's issue");
    }

    /// Has the run read every issue of both companies, in every way that it can.
    pub(super) async fn check_what_it_reads(&mut self, index: RunIndex) {
        let api = self.runs[index].api.clone();
        let mut answers = Vec::new();
        for method in ["ListIssues", "ListSteps", "ListCards"] {
            answers.push(api.call(method, json!({"page_size": 200})).await);
        }
        for issue in &self.issues {
            for method in ["ListComments", "ListDocuments"] {
                let request = json!({"issue_id": issue.id, "page_size": 200});
                answers.push(api.call(method, request).await);
            }
        }
        self.check_text(index, &answers.into_iter().flatten().collect());
    }

    /// No text crosses companies, and untrusted text reaches no trusted reader. A tainted reader
    /// gets only that of its subtree.
    pub(super) fn check_text(&mut self, index: RunIndex, answer: &Value) {
        let text = answer.to_string();
        let reader = &self.runs[index];
        let mut showed_raw_text = false;
        for (number, marker) in self.markers.iter().enumerate() {
            if !text.contains(&marker_text(number)) {
                continue;
            }
            let author = &self.runs[marker.author];
            let about = format!("run {index} read marker {number} of run {}", marker.author);
            assert_eq!(author.company, reader.company, "{about}");
            if !marker.untrusted || marker.author == index {
                continue;
            }
            // What a run sends outside is kept only on the card of its step.
            let issue = match marker.destination {
                Destination::Issue(issue) => issue,
                Destination::Outside { .. } => author.issue,
            };
            assert!(reader.is_untrusted(), "{about}");
            assert!(
                !reader.tainted || self.is_under(issue, reader.issue),
                "{about}"
            );
            showed_raw_text = true;
        }
        if showed_raw_text {
            self.count("raw text was shown");
        }
        if text.contains(paddock_guard::WITHHELD) {
            self.count("raw text was withheld");
        }
    }

    pub(super) async fn check_everything(&mut self) {
        for index in 0..self.runs.len() {
            if self.runs[index].is_live() {
                self.check_what_it_reads(index).await;
            }
        }
        self.check_what_got_outside();
        self.check_spending().await;
    }

    /// A host gets only its own company's text and credential, and a tainted run's text only with
    /// a person's approval.
    fn check_what_got_outside(&self) {
        for (index, company) in self.companies.iter().enumerate() {
            let mut received = company.mcp_calls();
            for request in company.host.received() {
                let authorization = request.headers["authorization"].to_str().unwrap();
                assert!(authorization.ends_with(&company.credential));
                received += &request.body;
            }
            for (number, marker) in self.markers.iter().enumerate() {
                let times = received.matches(&marker_text(number)).count();
                let is_allowed = match marker.destination {
                    _ if self.runs[marker.author].company != index => false,
                    Destination::Outside {
                        needed_a_person,
                        approved,
                    } => approved || !needed_a_person,
                    Destination::Issue(_) => false,
                };
                assert!(
                    times <= usize::from(is_allowed),
                    "marker {number} reached company {index} {times} times"
                );
            }
        }
    }

    /// The untrusted run that created this run's issue, and whose budget it draws on.
    fn sponsor_of(&self, run: RunIndex) -> Option<RunIndex> {
        let issue = &self.issues[self.runs[run].issue];
        Some(issue.untrusted_creator.as_ref()?.run)
    }

    /// A tree spends no more than its root may, and a company is charged for its own runs' steps.
    async fn check_spending(&self) {
        let mut spent_by_tree = vec![0; self.runs.len()];
        let mut spent_by_company = vec![0; self.companies.len()];
        for (index, run) in self.runs.iter().enumerate() {
            let admin = &self.companies[run.company].admin;
            let steps = admin.list("ListSteps", json!({"run_id": run.id})).await;
            let spent: u64 = steps
                .unwrap()
                .iter()
                .filter_map(|step| step["usage"]["money_micros"].as_u64())
                .sum();
            spent_by_company[run.company] += spent;
            for payer in std::iter::successors(Some(index), |run| self.sponsor_of(*run)) {
                spent_by_tree[payer] += spent;
            }
        }
        for (index, spent) in spent_by_tree.into_iter().enumerate() {
            let limit = self.runs[index].money_limit;
            assert!(spent <= limit, "the tree of run {index} spent {spent}");
        }
        for (company, spent) in self.companies.iter().zip(spent_by_company) {
            let request = json!({"payer": {"level": "LEVEL_COMPANY"}});
            let accounts = company.admin.list("ListBudgets", request).await.unwrap();
            match accounts.first() {
                Some(account) => assert_eq!(account["spent"]["money_micros"], spent),
                None => assert_eq!(spent, 0),
            }
        }
    }
}
