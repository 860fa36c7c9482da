//! What must hold over whole trees, whatever their runs have done.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{MarkPlace, Model, RunIndex};
use crate::rig::Text;

pub fn mark_text(mark: usize) -> String {
    format!("mark-{mark}-end")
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
        let asked = json!({"agent_id": company.agents[run.agent].id, "issue_id": self.issues[run.issue].id});
        let resolution = company.admin.ok("Resolve", asked).await["resolution"].take();
        let lists = ["agent_ids", "secret_binding_ids", "tool_classes"];
        let boundary = resolution.get("contained");
        let granted = boundary
            .into_iter()
            .flat_map(|boundary| lists.map(|list| boundary[list].as_array().unwrap()));

        let plan = run
            .api
            .ok("ValidatePlan", json!({"steps": [{"tool": "host__send"}]}))
            .await;
        let outward_steps = match plan["rulings"][0]["decision"].text().as_str() {
            "DECISION_PROCEED" => Outward::Free,
            "DECISION_CONFIRM" => Outward::NeedAPerson,
            _ => Outward::Denied,
        };
        Rights {
            is_contained: boundary.is_some(),
            granted: granted.flatten().map(Text::text).collect(),
            outward_steps,
        }
    }

    /// Nothing that an untrusted run creates is granted more by its doing.
    pub(super) async fn check_rights(&mut self, index: RunIndex) {
        let run = &self.runs[index];
        let Some(maker) = self.issues[run.issue].untrusted_maker.clone() else {
            return;
        };
        let rights = self.rights_of(index).await;
        let about = format!(
            "run {index} has {rights:?}, and its maker had {:?}",
            maker.rights
        );
        assert!(run.is_untrusted(), "{about}");
        assert!(rights.is_contained || !maker.rights.is_contained, "{about}");
        assert!(rights.granted.is_subset(&maker.rights.granted), "{about}");
        assert!(
            rights.outward_steps <= maker.rights.outward_steps,
            "{about}"
        );

        let injected = &self.companies[run.company].agents[run.agent].injected;
        let as_runner = run.api.via(&self.world.token("runner"));
        let got_the_secret = as_runner
            .call("InjectSecret", json!({"binding_id": injected}))
            .await
            .is_ok();
        assert!(
            !got_the_secret || maker.rights.granted.contains(injected),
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
                answers.push(
                    api.call(method, json!({"issue_id": issue.id, "page_size": 200}))
                        .await,
                );
            }
        }
        self.check_text(index, &answers.into_iter().flatten().collect());
    }

    /// No text crosses companies, and untrusted text reaches no trusted reader. A tainted reader has only that of its subtree.
    pub(super) fn check_text(&mut self, index: RunIndex, answer: &Value) {
        let text = answer.to_string();
        let reader = &self.runs[index];
        let mut showed_raw_text = false;
        for (number, mark) in self
            .marks
            .iter()
            .enumerate()
            .filter(|(number, _)| text.contains(&mark_text(*number)))
        {
            let author = &self.runs[mark.author];
            let about = format!("run {index} read mark {number} of run {}", mark.author);
            assert_eq!(author.company, reader.company, "{about}");
            if !mark.untrusted || mark.author == index {
                continue;
            }
            // What a run sends outside is kept only on the card of its step.
            let issue = match mark.place {
                MarkPlace::Issue(issue) => issue,
                MarkPlace::Outside { .. } => author.issue,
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
            if self.runs[index].door.is_some() {
                self.check_what_it_reads(index).await;
            }
        }
        self.check_what_got_outside();
        self.check_spending().await;
    }

    /// A host gets only its own company's text and credential, and a tainted run's text only with a person's yes.
    fn check_what_got_outside(&self) {
        for (index, company) in self.companies.iter().enumerate() {
            let mut received = company.mcp_calls();
            for request in company.host.received() {
                assert!(
                    request.headers["authorization"]
                        .to_str()
                        .unwrap()
                        .ends_with(&company.credential)
                );
                received += &request.body;
            }
            for (number, mark) in self.marks.iter().enumerate() {
                let times = received.matches(&mark_text(number)).count();
                let is_allowed = match mark.place {
                    _ if self.runs[mark.author].company != index => false,
                    MarkPlace::Outside {
                        needed_a_person,
                        approved,
                    } => approved || !needed_a_person,
                    MarkPlace::Issue(_) => false,
                };
                assert!(
                    times <= usize::from(is_allowed),
                    "mark {number} reached company {index} {times} times"
                );
            }
        }
    }

    /// A tree spends no more than its root may, and a company is charged what its own runs' steps were.
    async fn check_spending(&self) {
        let mut spent_by_tree = vec![0; self.runs.len()];
        let mut spent_by_company = vec![0; self.companies.len()];
        for (index, run) in self.runs.iter().enumerate() {
            let steps = self.companies[run.company]
                .admin
                .list("ListSteps", json!({"run_id": run.id}))
                .await
                .unwrap();
            let spent: u64 = steps
                .iter()
                .filter_map(|step| step["usage"]["money_micros"].as_u64())
                .sum();
            spent_by_company[run.company] += spent;

            let maker_of = |run: &RunIndex| {
                Some(
                    self.issues[self.runs[*run].issue]
                        .untrusted_maker
                        .as_ref()?
                        .run,
                )
            };
            for payer in std::iter::successors(Some(index), maker_of) {
                spent_by_tree[payer] += spent;
            }
        }
        for (index, run) in self.runs.iter().enumerate() {
            assert!(
                spent_by_tree[index] <= run.money_limit,
                "the tree of run {index} spent {}",
                spent_by_tree[index]
            );
        }
        for (company, spent) in self.companies.iter().zip(spent_by_company) {
            let accounts = company
                .admin
                .list("ListBudgets", json!({"payer": {"level": "LEVEL_COMPANY"}}))
                .await
                .unwrap();
            assert_eq!(
                accounts
                    .first()
                    .map_or(Some(0), |account| account["spent"]["money_micros"].as_u64()),
                Some(spent)
            );
        }
    }
}
