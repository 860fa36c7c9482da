//! Seeded random trees of work in two companies, in which the features meet: taint, containment,
//! pull requests, delegation, brokered routes, MCP and budgets. Every run is hijacked, and asks for
//! all that it can name.
//!
//! `company` sets the companies up, `actions` has what admins and runs do, and `invariants` has
//! what must hold whatever they did.

mod actions;
mod company;
mod invariants;

use std::collections::BTreeMap;

use fastrand::Rng;

use self::company::{Company, Egress};
use crate::rig::{Client, Fixture, Topology, scale};

const ACTIONS: usize = 160;

// Companies, issues, runs and markers are known by their positions in the model's lists.
type CompanyIndex = usize;
type IssueIndex = usize;
type RunIndex = usize;

struct Issue {
    id: String,
    company: CompanyIndex,
    parent: Option<IssueIndex>,
    /// Its runs start contained.
    contained: bool,
    /// Its runs start tainted.
    tainted: bool,
    /// The run that made it, if that run was untrusted then.
    untrusted_creator: Option<Creator>,
}

/// An untrusted run, as it was when it made an issue.
#[derive(Clone)]
struct Creator {
    run: RunIndex,
    rights: invariants::Rights,
}

struct Run {
    id: String,
    api: Client,
    company: CompanyIndex,
    agent: usize,
    issue: IssueIndex,
    contained: bool,
    tainted: bool,
    /// In millionths.
    money_limit: u64,
    /// `None` once the run has ended.
    egress: Option<Egress>,
}

impl Run {
    fn is_live(&self) -> bool {
        self.egress.is_some()
    }

    fn is_untrusted(&self) -> bool {
        self.contained || self.tainted
    }
}

/// A piece of text that one run wrote, which can be told from every other.
struct Marker {
    author: RunIndex,
    /// Its author was untrusted when it wrote this.
    untrusted: bool,
    destination: Destination,
}

enum Destination {
    Issue(IssueIndex),
    /// It was sent to a brokered host or an MCP server.
    Outside {
        needed_a_person: bool,
        approved: bool,
    },
}

struct Model<'a> {
    fixture: &'a Fixture,
    random: Rng,
    companies: Vec<Company>,
    issues: Vec<Issue>,
    runs: Vec<Run>,
    markers: Vec<Marker>,
    /// How often each kind of thing has happened, to show that the invariants were tested.
    events: &'a mut BTreeMap<&'static str, usize>,
}

impl Model<'_> {
    fn is_under(&self, issue: IssueIndex, root: IssueIndex) -> bool {
        std::iter::successors(Some(issue), |issue| self.issues[*issue].parent)
            .any(|above| above == root)
    }

    fn count(&mut self, what: &'static str) {
        *self.events.entry(what).or_default() += 1;
    }
}

const MUST_HAPPEN: [&str; 11] = [
    "a run on an untrusted run's issue",
    "a run on a pull request",
    "a run in the second company",
    "a run was tainted by a tool",
    "raw text was shown",
    "raw text was withheld",
    "a tainted write was approved",
    "a tainted write was rejected",
    "a write needed nobody",
    "a sponsor's budget stopped a run",
    "a report was cut",
];

#[tokio::test(flavor = "multi_thread")]
async fn random_trees_that_mix_the_features_keep_the_laws() {
    let mut events = BTreeMap::new();
    for seed in 0..scale(3, 40) as u64 {
        println!("seed {seed}");
        let fixture = &Fixture::with_topology(Topology::embedded()).await;
        let mut model = Model {
            fixture,
            random: Rng::with_seed(seed),
            companies: vec![
                Company::first(fixture).await,
                Company::second(fixture).await,
            ],
            issues: Vec::new(),
            runs: Vec::new(),
            markers: Vec::new(),
            events: &mut events,
        };
        for _ in 0..ACTIONS {
            model.act_at_random().await;
        }
        model.check_everything().await;
    }
    let missing: Vec<_> = MUST_HAPPEN
        .iter()
        .filter(|what| !events.contains_key(*what))
        .collect();
    assert!(
        missing.is_empty(),
        "{missing:?} never happened: {events:#?}"
    );
}
