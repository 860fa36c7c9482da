//! Keeps the manual true.

mod commands;
mod reference;

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::rig::{Paddock, ROOT};

/// Returns the path and the text of every page of the manual.
fn pages() -> Vec<(PathBuf, String)> {
    let mut paths = markdown_files(&Path::new(ROOT).join("docs"));
    for name in ["README.md", "CONTRIBUTING.md", "SECURITY.md"] {
        paths.push(Path::new(ROOT).join(name));
    }
    paths
        .into_iter()
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn markdown_files(directory: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(markdown_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "md") {
            files.push(path);
        }
    }
    files
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        heading
            .trim()
            .to_lowercase()
            .replace(|c: char| !c.is_alphanumeric() && !" -".contains(c), "")
            .replace(' ', "-")
    };
    for (page, text) in pages() {
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            assert!(target.exists(), "{}: {link}", page.display());
            if !section.is_empty() {
                let text = fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter_map(|line| line.strip_prefix('#'));
                let exists =
                    headings.any(|heading| anchor(heading.trim_start_matches('#')) == section);
                assert!(exists, "{}: {link}", page.display());
            }
        }
    }
}

#[test]
fn every_yaml_example_applies() {
    let mut applied = 0;
    // That page shows a policy document, with placeholders.
    for (_, text) in pages()
        .into_iter()
        .filter(|(page, _)| !page.ends_with("policy.md"))
    {
        for example in text
            .split("```yaml\n")
            .skip(1)
            .filter_map(|rest| rest.split("```").next())
        {
            let paddock = Paddock::new();
            for secret in example
                .lines()
                .filter_map(|line| line.trim().strip_prefix("secret: "))
            {
                paddock
                    .pipe("value", &["secret", "create", secret])
                    .exits(0);
            }
            paddock
                .run(&["apply", "-f", paddock.file("example.yaml", example)])
                .exits(0);
            applied += 1;
        }
    }
    assert!(applied >= 3);
}

#[test]
fn every_figure_in_the_alerts_and_the_dashboard_is_one_that_is_kept_and_every_alert_is_explained() {
    let read = |path: &str| fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
    let alerts = read("deploy/chart/files/alerts.yaml");
    let page = read("docs/operations/operations.md");
    let both = alerts.clone() + &read("deploy/chart/files/dashboard.json");
    for name in regex_lite::Regex::new("paddock_[a-z_]+")
        .unwrap()
        .find_iter(&both)
        .map(|name| name.as_str().trim_end_matches("_bucket"))
    {
        let mut search = std::process::Command::new("grep");
        search
            .args([
                "-rqF",
                "--include=*.rs",
                &format!("\"{name}\""),
                "shared",
                "services",
                "cli",
            ])
            .current_dir(ROOT);
        assert!(search.status().unwrap().success(), "{name}");
    }
    for alert in alerts
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- alert: "))
    {
        assert!(page.contains(&format!("| `{alert}` |")), "{alert}");
    }
}

#[test]
fn every_promise_names_tests_that_exist() {
    let page = fs::read_to_string(format!("{ROOT}/docs/security.md")).unwrap();
    let listed = std::process::Command::new(std::env::current_exe().unwrap())
        .arg("--list")
        .output()
        .unwrap();
    let tests = String::from_utf8(listed.stdout).unwrap();
    for number in 1..=10 {
        let row = page
            .lines()
            .find(|line| line.starts_with(&format!("| P{number} |")))
            .unwrap();
        for name in row
            .trim_end_matches('|')
            .rsplit('|')
            .next()
            .unwrap()
            .split(',')
        {
            assert!(
                tests.contains(&format!("::{}: test", name.trim().trim_matches('`'))),
                "P{number}: {name}"
            );
        }
    }
}
