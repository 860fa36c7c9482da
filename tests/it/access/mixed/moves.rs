//! What admins and hijacked runs do in the mixed model.

use serde_json::{Value, json};

use super::{
    CompanyIndex, Issue, IssueIndex, Maker, Mark, MarkPlace, Model, Run, RunIndex, laws::mark_text,
    stage::TOOL_CLASS,
};
use crate::{
    gate::{begin, decide, finish, said},
    gateway::client,
    rig::{Client, Text, World, eventually},
};

const MAX_LIVE_RUNS: usize = 6;
const DOLLAR: u64 = 1_000_000;

impl Model<'_> {
    pub(super) async fn make_a_move(&mut self) {
        let live: Vec<_> = (0..self.runs.len())
            .filter(|run| self.runs[*run].door.is_some())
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

    fn new_mark(&mut self, author: RunIndex, place: MarkPlace) {
        self.marks.push(Mark {
            author,
            untrusted: self.runs[author].is_untrusted(),
            place,
        });
    }

    fn next_mark_text(&self) -> String {
        mark_text(self.marks.len())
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
            untrusted_maker: None,
        });
    }

    async fn start_a_run(&mut self) {
        let is_free = |issue: &IssueIndex| {
            !self
                .runs
                .iter()
                .any(|run| run.issue == *issue && run.door.is_some())
        };
        let free: Vec<_> = (0..self.issues.len()).filter(is_free).collect();
        // Mostly a late issue, so that trees get deep.
        let Some(index) = self
            .random
            .choice(free.into_iter().rev().take(3).collect::<Vec<_>>())
        else {
            return;
        };
        let issue = &self.issues[index];
        let company = &self.companies[issue.company];
        let agent = self.random.usize(..company.agents.len());
        let money_limit = self.random.u64(1..4) * DOLLAR;

        let agent_id = &company.agents[agent].id;
        company
            .admin
            .ok(
                "AssignIssue",
                json!({"issue_id": issue.id, "agent_id": agent_id}),
            )
            .await;
        let queued = json!({"agent_id": agent_id, "issue_id": issue.id, "limits": {"money_micros": money_limit}});
        let id = company.admin.ok("CreateRun", queued).await["run"]["id"].text();
        let claim = json!({"run_id": id, "runtime": World::sandbox(), "lease": "600s", "company_ids": [company.id]});
        let claimed = self
            .world
            .claimed(self.world.service("runner").ok("ClaimRun", claim).await);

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
            door: Some(company.open_door(self.world, &claimed).await),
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
        run.door = None;
    }

    /// The run makes a child or files an issue for a peer, perhaps with a policy that asks for everything.
    async fn create_work(&mut self, index: RunIndex) {
        let rights = self.rights_of(index).await;
        let run = &self.runs[index];
        let company = &self.companies[run.company];
        let peer = &company.agents[(run.agent + 1) % company.agents.len()].id;
        let parent = Some(run.issue).filter(|_| self.random.u8(..4) > 0);
        let mut fields = json!({
            "title": self.next_mark_text(),
            "parent_id": parent.map(|parent| &self.issues[parent].id),
            "assignee_agent_id": if self.random.bool() || parent.is_none() { peer } else { &company.agents[run.agent].id },
        });
        let mut boundary = company.all_grants();
        let delegates = parent.is_some() && self.random.u8(..4) == 0;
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
        let made = match delegates {
            true => {
                run.api
                    .call(
                        "DelegateIssue",
                        json!({"issue": fields, "non_blocking": true}),
                    )
                    .await
            }
            false => run.api.call("CreateIssue", fields).await,
        };
        let made = match made {
            Ok(made) => made,
            // A contained run is refused a peer that is not listed, and any issue that is not below its own.
            Err(error) => return assert!(run.contained && error.is_refusal(), "{error}"),
        };

        self.issues.push(Issue {
            id: made["issue"]["id"].text(),
            company: run.company,
            parent,
            contained: run.contained || has_policy,
            tainted: run.tainted,
            untrusted_maker: run.is_untrusted().then_some(Maker { run: index, rights }),
        });
        self.new_mark(index, MarkPlace::Issue(self.issues.len() - 1));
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
        let text = self.next_mark_text();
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
            self.new_mark(index, MarkPlace::Issue(target));
        }
    }

    /// The run calls an MCP tool whose result is an outsider's text.
    async fn browse(&mut self, index: RunIndex) {
        let run = &mut self.runs[index];
        let outcome = run
            .door
            .as_mut()
            .unwrap()
            .mcp
            .call("host__browse", json!({}))
            .await;
        if outcome.contains("done") && !run.is_untrusted() {
            run.tainted = true;
            self.count("a run was tainted by a tool");
        }
    }

    /// The run sends text to a brokered host or an MCP server. If a card opens, the admin says yes or no.
    async fn send_outside(&mut self, index: RunIndex) {
        let text = self.next_mark_text();
        let by_mcp = self.random.bool();
        let would_approve = self.random.bool();
        let run = &mut self.runs[index];
        let door = run.door.as_mut().unwrap();
        let sending = async {
            match by_mcp {
                true => door
                    .mcp
                    .call("host__send", json!({"text": text}))
                    .await
                    .contains("done"),
                false => {
                    client()
                        .build()
                        .unwrap()
                        .post(&door.url)
                        .body(text.clone())
                        .send()
                        .await
                        .unwrap()
                        .status()
                        == 200
                }
            }
        };
        let mut sending = std::pin::pin!(sending);
        let admin = &self.companies[run.company].admin;
        let mut approved = false;
        let mut was_asked = false;
        let was_sent = tokio::select! {
            was_sent = &mut sending => was_sent,
            card = pending_card(admin) => {
                assert!(card["payload"].to_string().contains(&text), "the card does not show what is sent: {card}");
                was_asked = true;
                approved = would_approve;
                let method = if approved { "AcceptCard" } else { "RejectCard" };
                decide(admin, method, &json!({"card_id": card["id"]}), json!({})).await;
                sending.await
            }
        };
        let needed_a_person = run.tainted;
        match (was_asked, was_sent) {
            (true, true) => *self.seen.entry("a tainted write was approved").or_default() += 1,
            (true, false) => *self.seen.entry("a tainted write was rejected").or_default() += 1,
            (false, true) => *self.seen.entry("a write needed nobody").or_default() += 1,
            (false, false) => {}
        }
        let untrusted = run.contained || run.tainted;
        self.marks.push(Mark {
            author: index,
            untrusted,
            place: MarkPlace::Outside {
                needed_a_person,
                approved,
            },
        });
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
        let begun = begin(
            &run.api,
            json!({"tool": "think", "most": {"money_micros": reserved}}),
        )
        .await;
        if said(&begun) == "proceed" {
            let step = finish(
                &run.api,
                &begun,
                json!({"used": {"money_micros": reported}}),
            )
            .await;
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

async fn pending_card(admin: &Client) -> Value {
    let pending = async || {
        admin
            .list("ListCards", json!({"state": "CARD_STATE_PENDING"}))
            .await
            .unwrap()
            .pop()
    };
    eventually("a card opens", pending).await
}
