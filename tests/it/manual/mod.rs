//! Checks the manual against the product: its links, its examples, and the names that it cites.

mod commands;
mod pages;
mod reference;

use std::{collections::HashSet, fs, process::Command};

use regex_lite::Regex;

use self::pages::Page;
use crate::rig::{Output, Paddock, ROOT, Repo};

const ALERTS: &str = "deploy/chart/files/alerts.yaml";
const DASHBOARD: &str = "deploy/chart/files/dashboard.json";

fn read(path: &str) -> String {
    fs::read_to_string(format!("{ROOT}/{path}")).unwrap()
}

/// The rest of each line that starts with `prefix`, ignoring indentation.
fn values_after<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    text.lines()
        .filter_map(|line| line.trim().strip_prefix(prefix))
        .collect()
}

#[test]
fn every_link_leads_somewhere() {
    for page in Page::all() {
        for link in page.local_links() {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.path.clone()
            } else {
                page.path.with_file_name(file)
            };
            let is_valid =
                target.exists() && (anchor.is_empty() || Page::read(target).has_anchor(anchor));
            assert!(is_valid, "{}: {link}", page.path.display());
        }
    }
}

#[test]
fn every_page_is_in_the_index_and_has_a_name_of_its_own() {
    let index = Page::read("docs/README.md");
    let links = index.local_links();
    let docs = index.path.parent().unwrap();
    let mut names = HashSet::new();
    for page in Page::all() {
        let Ok(path) = page.path.strip_prefix(docs) else {
            continue;
        };
        let path = path.to_str().unwrap();
        assert!(
            page.path == index.path || links.contains(&path),
            "docs/README.md does not link to {path}"
        );
        assert!(
            names.insert(page.name().to_owned()),
            "another page has the same file name as {path}"
        );
    }
}

#[test]
fn every_yaml_example_applies() {
    let mut applied = 0;
    for page in Page::all() {
        // This page's YAML is a policy document with placeholders, not an apply file.
        if page.name() == "policy" {
            continue;
        }
        for example in page.code_blocks("yaml") {
            use_example(example).exits(0);
            applied += 1;
        }
    }
    assert!(applied >= 3);
}

/// An example is an apply file, unless its first line names another file.
fn use_example(example: &str) -> Output {
    let paddock = Paddock::new();
    if example.starts_with("# .paddock.yaml") {
        let repo = Repo::empty();
        repo.commit([(".paddock.yaml", example)]);
        return paddock.run(&["init", "--save", "--repo", repo.arg()]);
    }
    if example.starts_with("# ~/.config/paddock/config.yaml") {
        paddock.file("config.yaml", example);
        return paddock.run(&["cache", "list", "--config-dir", "."]);
    }
    for secret in values_after(example, "secret: ") {
        paddock
            .pipe("value", &["secret", "create", secret])
            .exits(0);
    }
    paddock.run(&["apply", "-f", paddock.file("example.yaml", example)])
}

#[test]
fn every_metric_in_the_alerts_and_the_dashboard_is_in_the_code() {
    let queries = read(ALERTS) + &read(DASHBOARD);
    for found in Regex::new("paddock_[a-z_]+").unwrap().find_iter(&queries) {
        let metric = found.as_str().trim_end_matches("_bucket");
        let search = Command::new("grep")
            .args(["-rqF", "--include=*.rs", &format!("\"{metric}\"")])
            .args(["shared", "services", "runtime", "cli"])
            .current_dir(ROOT)
            .status()
            .unwrap();
        assert!(search.success(), "no code records {metric}");
    }
}

#[test]
fn every_alert_is_explained() {
    let page = read("docs/operations/operations.md");
    for alert in values_after(&read(ALERTS), "- alert: ") {
        assert!(page.contains(&format!("| `{alert}` |")), "{alert}");
    }
}

#[test]
fn every_promise_names_tests_that_exist() {
    let page = read("docs/security.md");
    let listing = Command::new(std::env::current_exe().unwrap())
        .arg("--list")
        .output()
        .unwrap();
    let tests = String::from_utf8(listing.stdout).unwrap();
    for number in 1..=10 {
        let row = page
            .lines()
            .find(|line| line.starts_with(&format!("| P{number} |")))
            .unwrap();
        let (_, last_cell) = row.trim_end_matches('|').rsplit_once('|').unwrap();
        for name in last_cell.split(',') {
            let name = name.trim().trim_matches('`');
            assert!(
                tests.contains(&format!("::{name}: test")),
                "P{number}: {name}"
            );
        }
    }
}
