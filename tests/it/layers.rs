//! Dependencies point one way.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::rig::{Output, ROOT, Text};

const SERVICES: [&str; 4] = [
    "services/policy",
    "services/secrets",
    "services/interactions",
    "services/runs",
];
/// These do no I/O of their own, and know nothing of the API.
const PURE: [&str; 3] = ["shared/trust", "shared/guardrails", "shared/text"];

/// Each crate's directory, with what it is built from: a directory for one of ours, and a name for any other.
fn crates() -> BTreeMap<String, Vec<String>> {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    let listed = cargo
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .current_dir(ROOT)
        .output();
    let all = Output::from(listed.unwrap()).exits(0).json();
    let within = |path: &Value| {
        path.text()[all["workspace_root"].text().len() + 1..].replace("/Cargo.toml", "")
    };
    let needs = |package: &Value| {
        let built_from = package["dependencies"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|one| one["kind"] != "dev");
        built_from
            .map(|one| one.get("path").map_or_else(|| one["name"].text(), within))
            .collect()
    };
    all["packages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|package| (within(&package["manifest_path"]), needs(package)))
        .collect()
}

fn may_use(user: &str, used: &str) -> bool {
    let is_own_part = used.starts_with(&format!("{user}/"));
    match used {
        "tokio" | "tonic" | "shared/api" if PURE.contains(&user) => false,
        "shared/api" => !["runtime/sandbox", "runtime/workspace"].contains(&user),
        "sqlx" | "rusqlite" => user == "shared/store",
        "shared/store" | "shared/guard" => {
            SERVICES.contains(&user) || ["shared/guard", "cli"].contains(&user)
        }
        _ if !used.contains('/') || used.starts_with("shared/") || is_own_part || user == "cli" => {
            true
        }
        // A runner hosts the gateway of each of its runs.
        _ => {
            user.starts_with("services/runner")
                && (used.starts_with("services/runner") || used.starts_with("runtime/gateway"))
        }
    }
}

#[test]
fn no_crate_depends_on_a_service_or_on_a_layer_above_its_own() {
    let crates = crates();
    assert!(
        SERVICES
            .iter()
            .chain(&PURE)
            .all(|name| crates.contains_key(*name))
    );
    let edges = crates
        .iter()
        .flat_map(|(user, needs)| needs.iter().map(move |used| (user, used)));
    assert_eq!(
        edges
            .filter(|(user, used)| !may_use(user, used))
            .collect::<Vec<_>>(),
        []
    );
    assert!(
        !may_use("services/runs", "services/policy") && !may_use("shared/api", "runtime/gateway")
    );
}

/// Every client of another service comes from a method of `Channel`, or from a generated `*_client` module.
#[test]
fn a_service_calls_only_those_to_its_right() {
    let of_runs = "issues|documents|watchdogs|quarantine|runs|steps|budgets";
    let barred = [
        ("policy", "|cards|secrets"),
        ("secrets", "|cards"),
        ("interactions", "|secrets"),
    ];
    for (service, more) in barred {
        let mut search = std::process::Command::new("grep");
        search.args([
            "-rnE",
            &format!(r"\.({of_runs}{more})\(\)|_service_client"),
            &format!("{ROOT}/services/{service}/src"),
        ]);
        Output::from(search.output().unwrap()).exits(1);
    }
}
