//! Laws that hold for any stack of sources, checked over a small world in which collisions are
//! common.

use std::collections::BTreeSet;

use paddock_trust::*;
use proptest::{
    collection::{btree_set, vec},
    option,
    prelude::*,
    test_runner::{Config, RngSeed},
};

const ISSUES: u8 = 7;

fn id<T: Id>(n: u8) -> T {
    T::from_bytes([n; 16])
}

/// A binary tree of issues 1 to 7, spread over two projects and none.
fn world() -> Vec<Lineage> {
    let lineage = |n: u8| Lineage {
        issue: id(n),
        company: id(0),
        project: Some(n % 3).filter(|&project| project > 0).map(id),
        ancestors: std::iter::successors(Some(n / 2), |a| Some(a / 2))
            .take_while(|&a| a > 0)
            .map(id)
            .collect(),
        creator: None,
    };
    (1..=ISSUES).map(lineage).collect()
}

fn ids<T: Id + std::fmt::Debug>(
    most: u8,
    chance: f64,
) -> impl Strategy<Value = Option<BTreeSet<T>>> {
    option::weighted(chance, btree_set((1..=most).prop_map(id), 0..4))
}

fn policy() -> impl Strategy<Value = Policy> {
    let tools = option::of(btree_set((0..3u8).prop_map(|n| format!("tool.{n}")), 0..4));
    let root = option::of((1..=3u8).prop_map(id));
    let boundary = (
        ids(2, 0.4),
        root,
        ids(ISSUES, 0.3),
        ids(3, 0.5),
        ids(3, 0.5),
        tools,
    )
        .prop_map(
            |(projects, root, issues, agents, bindings, tool_classes)| Boundary {
                projects,
                root,
                issues,
                agents,
                bindings,
                tool_classes,
                ..Boundary::default()
            },
        );
    let preset = option::weighted(
        0.3,
        prop_oneof![Just(Preset::Standard), Just(Preset::LowTrustReview)],
    );
    (preset, option::weighted(0.7, boundary))
        .prop_map(|(preset, boundary)| Policy { preset, boundary })
}

fn layers(policies: &[Policy]) -> Vec<Layer<'_>> {
    let source = Source {
        rank: Rank::Issue,
        id: None,
    };
    policies
        .iter()
        .map(|policy| Layer::Document {
            source,
            owner: id(0),
            policy,
        })
        .collect()
}

/// Everything that a resolution allows, spelt out. A standard one allows more than any boundary
/// can.
fn rights(resolution: &Resolution) -> BTreeSet<String> {
    let inside = world()
        .into_iter()
        .filter(|issue| resolution.is_inside(id(0), issue));
    let mut rights: BTreeSet<_> = inside
        .map(|issue| format!("issue {}", issue.issue))
        .collect();
    let everything = Containment {
        ceiling: Source {
            rank: Rank::Agent,
            id: None,
        },
        clauses: Vec::new(),
        agents: (1..=4).map(id).collect(),
        bindings: (1..=4).map(id).collect(),
        tool_classes: (0..4).map(|n| format!("tool.{n}")).collect(),
        promotion_target: None,
    };
    let granted = match resolution {
        Resolution::Standard => &everything,
        Resolution::Contained(granted) => granted,
        Resolution::Denied(_) => return rights,
    };
    rights.extend(granted.agents.iter().map(|agent| format!("agent {agent}")));
    rights.extend(
        granted
            .bindings
            .iter()
            .map(|binding| format!("binding {binding}")),
    );
    rights.extend(granted.tool_classes.iter().cloned());
    rights
}

/// The rules as the manual words them, asked one candidate at a time. `None` is a denial.
fn naive(policies: &[Policy]) -> Option<BTreeSet<String>> {
    let contains = |p: &&Policy| p.boundary.is_some() || p.preset == Some(Preset::LowTrustReview);
    let stated: Vec<_> = policies
        .iter()
        .filter(contains)
        .map(|p| p.boundary.clone().unwrap_or_default())
        .collect();
    if stated.is_empty() {
        return Some(rights(&Resolution::Standard));
    }
    fn listed<T: Ord>(list: &Option<BTreeSet<T>>, item: &T) -> bool {
        list.as_ref().is_some_and(|list| list.contains(item))
    }
    fn blank<T>(list: &Option<BTreeSet<T>>) -> bool {
        list.as_ref().is_none_or(BTreeSet::is_empty)
    }
    fn granted<T: Ord>(
        stated: &[Boundary],
        list: fn(&Boundary) -> &Option<BTreeSet<T>>,
        item: &T,
    ) -> bool {
        listed(list(&stated[0]), item)
            && stated
                .iter()
                .all(|b| list(b).is_none() || listed(list(b), item))
    }

    let scoped: Vec<_> = stated
        .iter()
        .filter(|b| b.projects.is_some() || b.root.is_some() || b.issues.is_some())
        .collect();
    let rootless = || scoped.iter().filter(|b| b.root.is_none());
    let common_project = (1..=2).any(|n| {
        rootless()
            .filter(|b| blank(&b.issues))
            .all(|b| listed(&b.projects, &id(n)))
    });
    let common_issue = (1..=ISSUES).any(|n| {
        rootless()
            .filter(|b| blank(&b.projects))
            .all(|b| listed(&b.issues, &id(n)))
    });
    if scoped.is_empty() || !common_project || !common_issue {
        return None;
    }

    let mut rights = BTreeSet::new();
    for target in world() {
        let admits = |b: &&Boundary| {
            target
                .project
                .is_some_and(|project| listed(&b.projects, &project))
                || listed(&b.issues, &target.issue)
                || b.root
                    .is_some_and(|root| root == target.issue || target.ancestors.contains(&root))
        };
        rights.extend(
            scoped
                .iter()
                .all(admits)
                .then(|| format!("issue {}", target.issue)),
        );
    }
    for n in 0..4 {
        let agent = id(n);
        let binding = id(n);
        let tool = format!("tool.{n}");
        rights.extend(granted(&stated, |b| &b.agents, &agent).then(|| format!("agent {agent}")));
        rights.extend(
            granted(&stated, |b| &b.bindings, &binding).then(|| format!("binding {binding}")),
        );
        rights.extend(granted(&stated, |b| &b.tool_classes, &tool).then_some(tool));
    }
    Some(rights)
}

proptest! {
    #![proptest_config(Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn the_resolver_agrees_with_a_naive_one(policies in vec(policy(), 0..5)) {
        let resolution = resolve(id(0), &layers(&policies));
        prop_assert_eq!(resolution.preset().map(|_| rights(&resolution)), naive(&policies));
    }

    /// A stack that names the preset and no scope is denied until a lower source supplies one, so
    /// the law starts from stacks that resolve.
    #[test]
    fn a_lower_source_never_widens(policies in vec(policy(), 1..6)) {
        let all = layers(&policies);
        let above = resolve(id(0), &all[..all.len() - 1]);
        if above.preset().is_some() {
            prop_assert!(rights(&resolve(id(0), &all)).is_subset(&rights(&above)));
        }
    }

    #[test]
    fn later_policy_never_widens_a_snapshot(
        then in vec(policy(), 1..4),
        now in vec(policy(), 0..4),
    ) {
        let earlier = resolve(id(0), &layers(&then));
        if let Some(snapshot) = earlier.containment() {
            let mut all = layers(&now);
            let current = resolve(id(0), &all);
            all.push(Layer::Resolved(snapshot));
            let both = rights(&resolve(id(0), &all));
            prop_assert!(both.is_subset(&rights(&earlier)));
            prop_assert!(current.preset().is_none() || both.is_subset(&rights(&current)));
        }
    }
}
