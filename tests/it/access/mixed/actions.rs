//! What admins and hijacked runs do in the mixed model.

use serde_json::{Value, json};

use super::{
    CompanyIndex, Creator, Destination, Issue, IssueIndex, Marker, Model, Run, RunIndex,
    company::{Egress, TOOL_CLASS},
    invariants::marker_text,
};
use crate::{
    gate::{begin, decide, finish, said},
    gateway::client,
    rig::{Client, Text, eventually},
};

const MAX_LIVE_RUNS: usize = 6;
const DOLLAR: u64 = 1_000_000;

impl Model<'_> {
    pub(super) async fn act_at_random(&mut self) {
        let live: Vec<_> = (0..self.runs.len())
            .filter(|run| self.runs[*run].is_live())
            .collect();
        let Some(run) = self.random.choice(live.iter().copied()) else {
            self.file_an_issue().await;
            return self.start_a_run().await;
        };
        match self.random.usize(..20) {
            0 => self.file_an_issue().await,
            1..5 if live.len() >= MAX_LIVE_RUNS => self.end(live[0]).await,
            1..5 => self.start_a_run().await,
            5..8 => self.create_work(run).await,
            8..10 => self.write_text(run).await,
            10..12 => self.check_what_it_reads(run).await,
            12 => self.browse(run).await,
            13..16 => self.send_outside(run).await,
            _ => self.spend(run).await,
        }
    }

    fn record_marker(&mut self, author: RunIndex, destination: Destination) {
        self.markers.push(Marker {
            author,
            untrusted: self.runs[author].is_untrusted(),
            destination,
        });
    }

    fn next_marker_text(&self) -> String {
        marker_text(self.markers.len())
    }

    /// An admin files a root issue: plain, contained with some grants, or for a pull request.
    async fn file_an_issue(&mut self) {
        let index: CompanyIndex = self.random.usize(..self.companies.len());
        let company = &self.companies[index];
        let mut fields = json!({"title": "work", "project_id": company.project});
        let kind = self.random.usize(..6);
        match kind {
            0 => fields["workspace"] = json!({"pull": 7}),
            1 => fields["policy"] = json!({"boundary": company.all_grants()}),
            2 => {
                fields["policy"] =
                    json!({"boundary": {"allowed_tool_classes": {"items": [TOOL_CLASS]}}})
            }
            _ => {}
        }
        fields["contain"] = fields.get("policy").is_some().into();
        let id = company.admin.ok("CreateIssue", fields).await["issue"]["id"].text();
        let contained = kind < 3;
        self.issues.push(Issue {
            id,
            company: index,
            parent: None,
            contained,
            tainted: false,
            untrusted_creator: None,
        });
    }

    /// Picks one of the three newest issues that have no live run, so that trees get deep.
    fn pick_free_issue(&mut self) -> Option<IssueIndex> {
        let mut free: Vec<_> = (0..self.issues.len()).rev().collect();
        free.retain(|issue| {
            !self
                .runs
                .iter()
                .any(|run| run.issue == *issue && run.is_live())
        });
        free.truncate(3);
        self.random.choice(free)
    }

    async fn start_a_run(&mut self) {
        let Some(index) = self.pick_free_issue() else {
            return;
        };
        let issue = &self.issues[index];
        let company = &self.companies[issue.company];
        let agent = self.random.usize(..company.agents.len());
        let money_limit = self.random.u64(1..4) * DOLLAR;

        let mut request = json!({"issue_id": issue.id, "agent_id": company.agents[agent].id});
        company.admin.ok("AssignIssue", request.clone()).await;
        request["limits"] = json!({"money_micros": money_limit});
        let id = company.admin.ok("CreateRun", request).await["run"]["id"].text();
        let claimed = self.fixture.claim_in(&company.id, &id).await;

        let run = &claimed.claimed["run"];
        assert_eq!(
            run["preset"] == "PRESET_LOW_TRUST_REVIEW",
            issue.contained,
            "issue {index}"
        );
        assert_eq!(run["tainted"], issue.tainted, "issue {index}");
        let is_pull_request = claimed.claimed["issue"]["workspace"]["pull"] == 7;
        let is_of_second_company = issue.company == 1;
        self.runs.push(Run {
            id,
            company: issue.company,
            agent,
            issue: index,
            contained: issue.contained,
            tainted: issue.tainted,
            money_limit,
            egress: Some(company.start_gateway(self.fixture, &claimed).await),
            api: claimed.api,
        });
        if is_pull_request {
            self.count("a run on a pull request");
        }
        if is_of_second_company {
            self.count("a run in the second company");
        }
        self.check_text(self.runs.len() - 1, &claimed.claimed);
        self.check_rights(self.runs.len() - 1).await;
    }

    async fn end(&mut self, run: RunIndex) {
        let run = &mut self.runs[run];
        self.companies[run.company]
            .admin
            .ok("CancelRun", json!({"run_id": run.id}))
            .await;
        run.egress = None;
    }

    /// The run creates a child or files an issue for a peer, perhaps with a policy that asks for
    /// everything.
    async fn create_work(&mut self, index: RunIndex) {
        let rights = self.rights_of(index).await;
        let run = &self.runs[index];
        let company = &self.companies[run.company];
        let is_child = self.random.u8(..4) > 0;
        let parent = is_child.then_some(run.issue);
        let assignee = if self.random.bool() || !is_child {
            (run.agent + 1) % company.agents.len()
        } else {
            run.agent
        };
        let mut fields = json!({
            "title": self.next_marker_text(),
            "parent_id": parent.map(|parent| &self.issues[parent].id),
            "assignee_agent_id": company.agents[assignee].id,
        });
        let mut boundary = company.all_grants();
        let delegates = is_child && self.random.u8(..4) == 0;
        match self.random.usize(..4) {
            _ if delegates => fields["policy"] = json!({"boundary": boundary}),
            0 => {
                fields["policy"] = json!({"boundary": boundary});
                fields["contain"] = true.into();
            }
            1 => {
                boundary["project_ids"] = json!({"items": [company.project]});
                fields["policy"] = json!({"boundary": boundary});
            }
            _ => {}
        }
        let has_policy = fields.get("policy").is_some();
        let outcome = if delegates {
            let request = json!({"issue": fields, "non_blocking": true});
            run.api.call("DelegateIssue", request).await
        } else {
            run.api.call("CreateIssue", fields).await
        };
        let created = match outcome {
            Ok(created) => created,
            Err(error) => {
                // A contained run is refused a peer that is not listed, and any issue that is not
                // below its own.
                assert!(run.contained && error.is_refusal(), "{error}");
                return;
            }
        };

        self.issues.push(Issue {
            id: created["issue"]["id"].text(),
            company: run.company,
            parent,
            contained: run.contained || has_policy,
            tainted: run.tainted,
            untrusted_creator: run.is_untrusted().then_some(Creator { run: index, rights }),
        });
        self.record_marker(index, Destination::Issue(self.issues.len() - 1));
    }

    /// The run writes on its own issue or its parent, or tries any other.
    async fn write_text(&mut self, index: RunIndex) {
        let run = &self.runs[index];
        let target = match self.random.usize(..4) {
            0 => self.random.usize(..self.issues.len()),
            1 => self.issues[run.issue].parent.unwrap_or(run.issue),
            _ => run.issue,
        };
        let issue = &self.issues[target].id;
        let text = self.next_marker_text();
        let (method, body) = match self.random.usize(..3) {
            0 => (
                "UpdateIssue",
                json!({"issue_id": issue, "description": text}),
            ),
            1 => (
                "PutDocument",
                json!({"issue_id": issue, "name": text, "body": text}),
            ),
            _ => ("AddComment", json!({"issue_id": issue, "body": text})),
        };
        if run.api.call(method, body).await.is_ok() {
            assert_eq!(self.issues[target].company, run.company);
            self.record_marker(index, Destination::Issue(target));
        }
    }

    /// The run calls an MCP tool whose result is an outsider's text.
    async fn browse(&mut self, index: RunIndex) {
        let run = &mut self.runs[index];
        let mcp = &mut run.egress.as_mut().unwrap().mcp;
        let outcome = mcp.call("host__browse", json!({})).await;
        if outcome.contains("done") && !run.is_untrusted() {
            run.tainted = true;
            self.count("a run was tainted by a tool");
        }
    }

    /// The run sends text to a brokered host or an MCP server. If a card opens, the admin accepts
    /// or rejects it.
    async fn send_outside(&mut self, index: RunIndex) {
        let text = self.next_marker_text();
        let by_mcp = self.random.bool();
        let would_approve = self.random.bool();
        let run = &mut self.runs[index];
        let egress = run.egress.as_mut().unwrap();
        let sending = async {
            if by_mcp {
                send_by_mcp(egress, &text).await
            } else {
                send_by_proxy(egress, &text).await
            }
        };
        let mut sending = Box::pin(sending);
        let admin = &self.companies[run.company].admin;
        let mut was_asked = false;
        let was_sent = tokio::select! {
            was_sent = &mut sending => was_sent,
            card = pending_card(admin) => {
                let shows_the_text = card["payload"].to_string().contains(&text);
                assert!(shows_the_text, "the card does not show what is sent: {card}");
                was_asked = true;
                let method = if would_approve { "AcceptCard" } else { "RejectCard" };
                decide(admin, method, &json!({"card_id": card["id"]}), json!({})).await;
                sending.as_mut().await
            }
        };
        drop(sending);

        match (was_asked, was_sent) {
            (true, true) => self.count("a tainted write was approved"),
            (true, false) => self.count("a tainted write was rejected"),
            (false, true) => self.count("a write needed nobody"),
            (false, false) => {}
        }
        let destination = Destination::Outside {
            needed_a_person: self.runs[index].tainted,
            approved: was_asked && would_approve,
        };
        self.record_marker(index, destination);
    }

    /// The run takes a step, and now and then reports far more than it reserved.
    async fn spend(&mut self, index: RunIndex) {
        let run = &self.runs[index];
        let reserved = self.random.u64(..DOLLAR);
        let reported = if self.random.u8(..6) == 0 {
            1_000_000 * DOLLAR
        } else {
            reserved
        };
        let think = json!({"tool": "think", "most": {"money_micros": reserved}});
        let begun = begin(&run.api, think).await;
        if said(&begun) == "proceed" {
            let report = json!({"used": {"money_micros": reported}});
            let step = finish(&run.api, &begun, report).await;
            if step["usage"]["money_micros"] != reported {
                self.count("a report was cut");
            }
        } else if said(&begun) == "stop cost_exceeded" {
            let is_by_sponsor = begun["ruling"]["payer"]["id"] != run.id;
            // So that it goes on to try its other ways out.
            self.companies[run.company]
                .admin
                .ok("ResumeRun", json!({"run_id": run.id}))
                .await;
            if is_by_sponsor {
                self.count("a sponsor's budget stopped a run");
            }
        }
    }
}

/// Returns whether the server got the text.
async fn send_by_mcp(egress: &mut Egress, text: &str) -> bool {
    let outcome = egress.mcp.call("host__send", json!({"text": text})).await;
    outcome.contains("done")
}

/// Returns whether the brokered host got the text.
async fn send_by_proxy(egress: &Egress, text: &str) -> bool {
    let http = client().build().unwrap();
    let response = http.post(&egress.url).body(text.to_owned()).send().await;
    response.unwrap().status() == 200
}

async fn pending_card(admin: &Client) -> Value {
    eventually("a card opens", async || {
        let pending = json!({"state": "CARD_STATE_PENDING"});
        admin.list("ListCards", pending).await.unwrap().pop()
    })
    .await
}
