//! Seeded random trees of work in two companies, in which the features meet: taint, containment, pull requests, delegation,
//! brokered routes, MCP and budgets. Every run is hijacked, and asks for all that it can name.
//!
//! `stage` sets the companies up, `moves` has what admins and runs do, and `laws` has what must hold whatever they did.

mod laws;
mod moves;
mod stage;

use std::collections::BTreeMap;

use fastrand::Rng;

use self::stage::{Company, Door};
use crate::rig::{Client, Shape, World, scale};

const MOVES: usize = 160;

// Companies, issues, runs and marks are known by their positions in the model's lists.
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
    untrusted_maker: Option<Maker>,
}

/// An untrusted run, as it was when it made an issue.
#[derive(Clone)]
struct Maker {
    run: RunIndex,
    rights: laws::Rights,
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
    door: Option<Door>,
}

impl Run {
    fn is_untrusted(&self) -> bool {
        self.contained || self.tainted
    }
}

/// A piece of text that one run wrote, which can be told from every other.
struct Mark {
    author: RunIndex,
    /// Its author was untrusted when it wrote this.
    untrusted: bool,
    place: MarkPlace,
}

enum MarkPlace {
    Issue(IssueIndex),
    /// It was sent to a brokered host or an MCP server.
    Outside {
        needed_a_person: bool,
        approved: bool,
    },
}

struct Model<'a> {
    world: &'a World,
    random: Rng,
    companies: Vec<Company>,
    issues: Vec<Issue>,
    runs: Vec<Run>,
    marks: Vec<Mark>,
    /// How often each kind of thing has happened, to show that the laws had something to check.
    seen: &'a mut BTreeMap<&'static str, usize>,
}

impl Model<'_> {
    fn is_under(&self, issue: IssueIndex, root: IssueIndex) -> bool {
        std::iter::successors(Some(issue), |issue| self.issues[*issue].parent)
            .any(|above| above == root)
    }

    fn count(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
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
    let mut seen = BTreeMap::new();
    for seed in 0..scale(3, 40) as u64 {
        println!("seed {seed}");
        let world = &World::shaped(Shape {
            embedded: true,
            ..Shape::default()
        })
        .await;
        let mut model = Model {
            world,
            random: Rng::with_seed(seed),
            companies: vec![Company::own(world).await, Company::other(world).await],
            issues: Vec::new(),
            runs: Vec::new(),
            marks: Vec::new(),
            seen: &mut seen,
        };
        for _ in 0..MOVES {
            model.make_a_move().await;
        }
        model.check_everything().await;
    }
    let missing: Vec<_> = MUST_HAPPEN
        .iter()
        .filter(|what| !seen.contains_key(*what))
        .collect();
    assert!(missing.is_empty(), "{missing:?} never happened: {seen:#?}");
}
