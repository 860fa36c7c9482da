//! Checks the rules of the architecture page: where crates live, what each may depend on, which
//! service may call which, and the layers inside a service.
//!
//! No rule has an exemption. Each is also tried on a bad example, to show that it can fail.

use std::{collections::BTreeMap, fs, path::Path, process::Command, sync::LazyLock};

use paddock_api::{ServiceName, reflect};
use regex_lite::{Captures, Regex};
use strum::VariantArray;

use crate::rig::{Output, ROOT, Text, files_below};

/// The crates or modules that a rule applies to. A name that ends in `*` is a prefix.
enum Scope {
    Only(&'static [&'static str]),
    AllBut(&'static [&'static str]),
}

impl Scope {
    fn contains(&self, name: &str) -> bool {
        match self {
            Self::Only(patterns) => matches_any(patterns, name),
            Self::AllBut(patterns) => !matches_any(patterns, name),
        }
    }
}

fn matches_any(patterns: &[&str], name: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == *pattern,
        })
}

#[track_caller]
fn assert_no_violations(violations: &[String]) {
    assert!(violations.is_empty(), "\n{}\n", violations.join("\n"));
}

// Crates and their dependencies.

/// Forbids some crates to depend on some others. Our crates are named by their folders.
struct DependencyRule {
    reason: &'static str,
    crates: Scope,
    must_not_use: &'static [&'static str],
    reach: Reach,
    /// A chain of dependencies that breaks the rule: each crate depends on the next.
    bad_example: &'static [&'static str],
}

#[derive(PartialEq)]
enum Reach {
    Direct,
    /// Also through any other crate of the workspace.
    Transitive,
}

const DEPENDENCY_RULES: &[DependencyRule] = &[
    DependencyRule {
        reason: "the CLI is the top layer, so that any other client can do without it",
        crates: Scope::AllBut(&[]),
        must_not_use: &["cli"],
        reach: Reach::Direct,
        bad_example: &["services/runner", "cli"],
    },
    DependencyRule {
        reason: "services meet only over gRPC, so only the CLI and the host may link one",
        crates: Scope::AllBut(&["cli", "services/host"]),
        must_not_use: &["services/*"],
        reach: Reach::Direct,
        bad_example: &["services/runs", "services/policy"],
    },
    DependencyRule {
        reason: "shared libraries are the bottom layer, below the runtime",
        crates: Scope::AllBut(&["cli", "services/*", "runtime/*"]),
        must_not_use: &["runtime/*"],
        reach: Reach::Direct,
        bad_example: &["shared/api", "runtime/gateway"],
    },
    DependencyRule {
        reason: "the host links all four services, so only the CLI may link the host",
        crates: Scope::AllBut(&["cli"]),
        must_not_use: &["services/host"],
        reach: Reach::Direct,
        bad_example: &["services/console", "services/host"],
    },
    DependencyRule {
        reason: "clients reach stored data only through a service",
        crates: Scope::AllBut(&[
            "services/policy",
            "services/secrets",
            "services/interactions",
            "services/runs",
            "services/host",
            "shared/guard",
        ]),
        must_not_use: &["shared/store"],
        reach: Reach::Direct,
        bad_example: &["services/console", "shared/store"],
    },
    DependencyRule {
        reason: "access is decided by the service that receives a call, never by a client",
        crates: Scope::AllBut(&[
            "services/policy",
            "services/secrets",
            "services/interactions",
            "services/runs",
            "services/host",
        ]),
        must_not_use: &["shared/guard"],
        reach: Reach::Direct,
        bad_example: &["cli", "shared/guard"],
    },
    DependencyRule {
        reason: "only shared/store knows the database drivers, so both engines behave alike",
        crates: Scope::AllBut(&["shared/store"]),
        must_not_use: &["sqlx*", "rusqlite"],
        reach: Reach::Direct,
        bad_example: &["services/runs", "sqlx"],
    },
    DependencyRule {
        reason: "these libraries are pure: they do no I/O and know nothing of the API",
        crates: Scope::Only(&["shared/trust", "shared/guardrails", "shared/text"]),
        must_not_use: &["tokio*", "tonic*", "shared/api"],
        reach: Reach::Transitive,
        bad_example: &["shared/trust", "shared/keys", "tokio"],
    },
    DependencyRule {
        reason: "the sandbox and the workspace confine a process without knowing of the API",
        crates: Scope::Only(&["runtime/sandbox", "runtime/workspace"]),
        must_not_use: &["shared/api"],
        reach: Reach::Transitive,
        bad_example: &["runtime/workspace", "shared/server", "shared/api"],
    },
    DependencyRule {
        reason: "only the CLI parses arguments, and libraries take plain settings",
        crates: Scope::AllBut(&["cli"]),
        must_not_use: &["clap*"],
        reach: Reach::Direct,
        bad_example: &["services/host", "clap"],
    },
];

/// Each crate's folder, with what it is built from: a folder for one of ours, and a name for any
/// other. Development dependencies are left out, because they are not part of the product.
struct Workspace(BTreeMap<String, Vec<String>>);

impl Workspace {
    fn read() -> Self {
        let output = Command::new(env!("CARGO"))
            .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
            .current_dir(ROOT)
            .output();
        let metadata = Output::from(output.unwrap()).exits(0).json();
        let root = format!("{}/", metadata["workspace_root"].text());
        let mut crates = BTreeMap::new();
        for package in metadata["packages"].as_array().unwrap() {
            let mut dependencies = Vec::new();
            for dependency in package["dependencies"].as_array().unwrap() {
                if dependency["kind"] == "dev" {
                    continue;
                }
                dependencies.push(match dependency["path"].as_str() {
                    Some(path) => path.strip_prefix(&root).unwrap().to_owned(),
                    None => dependency["name"].text(),
                });
            }
            let manifest = package["manifest_path"].text();
            let manifest = manifest.strip_prefix(&root).unwrap();
            crates.insert(manifest.replace("/Cargo.toml", ""), dependencies);
        }
        Self(crates)
    }

    fn of_chain(chain: &[&str]) -> Self {
        let links = chain.windows(2);
        Self(
            links
                .map(|link| (link[0].into(), vec![link[1].into()]))
                .collect(),
        )
    }

    fn dependencies_of(&self, name: &str, reach: &Reach) -> Vec<&str> {
        let mut found = Vec::new();
        for dependency in self.0.get(name).into_iter().flatten() {
            found.push(dependency.as_str());
            if *reach == Reach::Transitive {
                found.extend(self.dependencies_of(dependency, reach));
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    fn violations_of(&self, rule: &DependencyRule) -> Vec<String> {
        let mut violations = Vec::new();
        for name in self.0.keys().filter(|name| rule.crates.contains(name)) {
            for dependency in self.dependencies_of(name, &rule.reach) {
                if matches_any(rule.must_not_use, dependency) {
                    violations.push(format!("{name} depends on {dependency}: {}", rule.reason));
                }
            }
        }
        violations
    }

    /// A nested crate hides from a reader of the layout, and from the rules that go by folder.
    fn nested_crates(&self) -> Vec<String> {
        let mut violations = Vec::new();
        for outer in self.0.keys() {
            for inner in self.0.keys() {
                if inner != outer && Path::new(inner).starts_with(outer) {
                    violations.push(format!("{inner} is inside {outer}"));
                }
            }
        }
        violations
    }
}

#[test]
fn no_crate_is_inside_another() {
    assert_no_violations(&Workspace::read().nested_crates());

    let folders = ["shared/a", "shared/a/b", "shared/ab"];
    let bad = Workspace(folders.map(|folder| (folder.into(), Vec::new())).into());
    assert_eq!(bad.nested_crates(), ["shared/a/b is inside shared/a"]);
}

#[test]
fn every_crate_keeps_the_dependency_rules() {
    let workspace = Workspace::read();
    let violations: Vec<_> = DEPENDENCY_RULES
        .iter()
        .flat_map(|rule| workspace.violations_of(rule))
        .collect();
    assert_no_violations(&violations);
}

#[test]
fn each_dependency_rule_rejects_its_bad_example() {
    for rule in DEPENDENCY_RULES {
        let violations = Workspace::of_chain(rule.bad_example).violations_of(rule);
        assert_eq!(violations.len(), 1, "{}", rule.reason);
    }
}

/// Or a rule would stop applying, unnoticed, when a crate is moved.
#[test]
fn every_folder_that_a_rule_names_has_a_crate() {
    let workspace = Workspace::read();
    for rule in DEPENDENCY_RULES {
        let (Scope::Only(crates) | Scope::AllBut(crates)) = rule.crates;
        let names = crates.iter().chain(rule.must_not_use);
        for folder in names.filter(|name| name.contains('/')) {
            let exists = workspace.0.keys().any(|name| matches_any(&[folder], name));
            assert!(exists, "no crate is at {folder}");
        }
    }
}

// The source of the four services.

/// A Rust file of one of the four services.
struct SourceFile {
    service: ServiceName,
    /// Relative to the service's `src`.
    path: String,
    /// The text without its comments and literals, on the same lines.
    code: String,
}

impl SourceFile {
    fn new(service: ServiceName, path: &str, text: &str) -> Self {
        static NOT_CODE: LazyLock<Regex> = LazyLock::new(|| {
            let line_comment = r"//[^\n]*";
            let raw_string = r##"r#+".*?"#+|\br"[^"]*""##;
            let string = r#""(\\.|[^"\\])*""#;
            let character = r"'(\\.|[^'\\])'";
            Regex::new(&format!(
                "(?s){line_comment}|{raw_string}|{string}|{character}"
            ))
            .unwrap()
        });
        let code = NOT_CODE.replace_all(text, |found: &Captures| {
            "\n".repeat(found[0].matches('\n').count())
        });
        Self {
            service,
            path: path.into(),
            code: code.into(),
        }
    }

    fn read_all() -> Vec<Self> {
        let mut files = Vec::new();
        for service in ServiceName::VARIANTS {
            let src = format!("{ROOT}/services/{service}/src");
            for file in files_below(Path::new(&src)) {
                let path = file.strip_prefix(&src).unwrap().to_str().unwrap();
                if path.ends_with(".rs") {
                    let text = fs::read_to_string(&file).unwrap();
                    files.push(Self::new(*service, path, &text));
                }
            }
        }
        files
    }

    /// The top-level module that the file belongs to.
    fn module(&self) -> &str {
        self.path.split(['/', '.']).next().unwrap()
    }

    /// Reports each line that matches `forbidden`.
    fn violations(&self, forbidden: &Regex, reason: &str) -> Vec<String> {
        let mut violations = Vec::new();
        for (number, line) in (1..).zip(self.code.lines()) {
            if forbidden.is_match(line) {
                let file = format!("services/{}/src/{}", self.service, self.path);
                violations.push(format!("{file}:{number}: `{}`: {reason}", line.trim()));
            }
        }
        violations
    }
}

// Calls between services.

/// The services that `caller` may call. Calls go one way, so no two services wait for each other,
/// and they can be started in order.
fn callees_of(caller: ServiceName) -> &'static [ServiceName] {
    use ServiceName::{Interactions, Policy, Runs, Secrets};
    match caller {
        Runs => &[Interactions, Secrets, Policy],
        Interactions | Secrets => &[Policy],
        Policy => &[],
    }
}

/// A gRPC client, and the code by which a service could get one.
struct GrpcClient {
    service: ServiceName,
    /// Matches its generated type, and a call of the method of `Channel` that returns one.
    usage: Regex,
}

impl GrpcClient {
    /// One for each gRPC service in the protos.
    fn all() -> Vec<Self> {
        let channel = fs::read_to_string(format!("{ROOT}/shared/api/src/channel.rs")).unwrap();
        let mut clients = Vec::new();
        for descriptor in reflect::pool().services() {
            let service = ServiceName::of_path(&format!("/{}", descriptor.full_name())).unwrap();
            let client = format!("{}Client", descriptor.name());
            // As in `cards: interactions::card_service_client::CardServiceClient`.
            let declaration = Regex::new(&format!(r"(\w+): {service}::\w+::{client}\b")).unwrap();
            let usage = match declaration.captures(&channel) {
                Some(found) => format!(r"\b{client}\b|\.{}\(\)", &found[1]),
                None => {
                    assert_eq!(
                        client, "AuditServiceClient",
                        "channel.rs has no method for it"
                    );
                    format!(r"\b{client}\b")
                }
            };
            let usage = Regex::new(&usage).unwrap();
            clients.push(Self { service, usage });
        }
        clients
    }
}

fn forbidden_calls(file: &SourceFile, clients: &[GrpcClient]) -> Vec<String> {
    let caller = file.service;
    let mut violations = Vec::new();
    for client in clients {
        let callee = client.service;
        if callee != caller && !callees_of(caller).contains(&callee) {
            let reason = format!("calls go one way, so {caller} must not call {callee}");
            violations.extend(file.violations(&client.usage, &reason));
        }
    }
    violations
}

#[test]
fn calls_between_services_go_one_way() {
    let clients = GrpcClient::all();
    let violations: Vec<_> = SourceFile::read_all()
        .iter()
        .flat_map(|file| forbidden_calls(file, &clients))
        .collect();
    assert_no_violations(&violations);
}

#[test]
fn a_call_in_the_wrong_direction_is_rejected() {
    use ServiceName::{Interactions, Policy, Runs, Secrets};
    let clients = GrpcClient::all();
    let cases = [
        (Policy, "api.secrets().list_secrets(request)", 1),
        (Secrets, "api.cards().get_card(request)", 1),
        (Interactions, "api.issues().get_issue(request)", 1),
        (Interactions, "StepServiceClient::new(api)", 1),
        (Interactions, "api.grants().read_changes(request)", 0),
        (Runs, "api.cards().get_card(request)", 0),
    ];
    for (caller, code, expected) in cases {
        let file = SourceFile::new(caller, "lib.rs", code);
        let violations = forbidden_calls(&file, &clients);
        assert_eq!(violations.len(), expected, "{caller}: {code}");
    }
}

// The layers inside a service.

/// The top-level modules of each service, from the highest layer to the lowest. `lib.rs` and
/// `service.rs` wire them up.
const LAYERS: [&str; 4] = ["grpc", "usecases", "store", "rules"];

/// Forbids something in some of a service's top-level modules.
struct LayerRule {
    reason: &'static str,
    modules: Scope,
    must_not_use: Item,
    /// A file that breaks the rule: its path, and its code.
    bad_example: [&'static str; 2],
}

enum Item {
    /// A top-level module of the same service.
    Layer(&'static str),
    /// A keyword, a crate or a macro.
    Word(&'static str),
}

impl Item {
    fn pattern(&self) -> Regex {
        let pattern = match self {
            // The start of a path, or an import under another name.
            Self::Layer(name) => format!(r"(^|[^:\w]|\bcrate::|\bsuper::){name}(::| as )"),
            Self::Word(word) => format!(r"\b{word}(\W|$)"),
        };
        Regex::new(&pattern).unwrap()
    }
}

const LAYER_RULES: &[LayerRule] = &[
    LayerRule {
        reason: "grpc only converts requests and replies, so nothing below it may need it",
        modules: Scope::Only(&["usecases", "store", "rules"]),
        must_not_use: Item::Layer("grpc"),
        bad_example: ["usecases/cards.rs", "use crate::{grpc::parse, store};"],
    },
    LayerRule {
        reason: "use cases own the transactions, and the store and the rules serve them",
        modules: Scope::Only(&["store", "rules"]),
        must_not_use: Item::Layer("usecases"),
        bad_example: ["store.rs", "super::usecases::close(tx)"],
    },
    LayerRule {
        reason: "rules decide from the values that they are given, and load nothing",
        modules: Scope::Only(&["rules"]),
        must_not_use: Item::Layer("store"),
        bad_example: ["rules/mod.rs", "use crate::store as rows;"],
    },
    LayerRule {
        reason: "all of a service's SQL is in its store",
        modules: Scope::AllBut(&["store"]),
        must_not_use: Item::Word("statements!"),
        bad_example: ["usecases/cards.rs", "paddock_store::statements! {}"],
    },
    LayerRule {
        reason: "all of a service's SQL is in its store",
        modules: Scope::AllBut(&["store"]),
        must_not_use: Item::Word("sea_query"),
        bad_example: ["service.rs", "use sea_query::Expr;"],
    },
    LayerRule {
        reason: "rules do no I/O, so they wait for nothing",
        modules: Scope::Only(&["rules"]),
        must_not_use: Item::Word("async"),
        bad_example: ["rules/cards.rs", "pub async fn decide() {}"],
    },
    LayerRule {
        reason: "rules know nothing of storage",
        modules: Scope::Only(&["rules"]),
        must_not_use: Item::Word("paddock_store"),
        bad_example: ["rules.rs", "use paddock_store::Conn;"],
    },
];

impl LayerRule {
    fn violations_in(&self, files: &[SourceFile]) -> Vec<String> {
        let forbidden = self.must_not_use.pattern();
        files
            .iter()
            .filter(|file| self.modules.contains(file.module()))
            .flat_map(|file| file.violations(&forbidden, self.reason))
            .collect()
    }
}

#[test]
fn the_layers_inside_each_service_point_one_way() {
    let files = SourceFile::read_all();
    let mut violations = Vec::new();
    for service in ServiceName::VARIANTS {
        for layer in LAYERS {
            if !files
                .iter()
                .any(|file| file.service == *service && file.module() == layer)
            {
                violations.push(format!("services/{service} has no module `{layer}`"));
            }
        }
    }
    for rule in LAYER_RULES {
        violations.extend(rule.violations_in(&files));
    }
    assert_no_violations(&violations);
}

#[test]
fn each_layer_rule_rejects_its_bad_example() {
    for rule in LAYER_RULES {
        let [path, code] = rule.bad_example;
        let file = SourceFile::new(ServiceName::Runs, path, code);
        assert_eq!(rule.violations_in(&[file]).len(), 1, "{code}");
    }
}

#[test]
fn comments_literals_and_variables_break_no_layer_rule_and_hide_no_code() {
    let text = r#"
        /// Not async, unlike [`crate::store::load`].
        fn check(store: &str) -> bool {
            store.contains('"') || store == "grpc::x // \"" || usecases::is_open()
        }"#;
    let files = [SourceFile::new(ServiceName::Runs, "rules/cards.rs", text)];
    let violations: Vec<_> = LAYER_RULES
        .iter()
        .flat_map(|rule| rule.violations_in(&files))
        .collect();
    assert_eq!(violations.len(), 1, "{violations:?}");
    assert!(violations[0].starts_with("services/runs/src/rules/cards.rs:4:"));
    assert!(violations[0].contains("use cases own the transactions"));
}
