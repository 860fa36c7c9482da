//! Whether a step is permitted, and whether a person must agree to it. No I/O.

use std::path::Path;

use paddock_api::{
    field,
    gate::{BODY_DIGEST, MODEL_TOOL, WRITE_TOOL},
    policy::{DescribeToolsResponse as Catalog, Effect, Risk, Skill, Tool, ToolAction},
    runs::{Decision, Ruling},
};
use paddock_guardrails::{self as guardrails, Call, Context};
use paddock_trust::{Reason, Standing};
use serde_json::Value;
use wildmatch::WildMatchPattern;

use super::proposal::Proposal;

/// A workspace that holds none of the host's files.
const NO_WORKSPACE: &str = "/nonexistent";

/// `?` is an ordinary character, as it is in a URL.
type Pattern = WildMatchPattern<'*', '\0'>;

/// What an argument is to the guardrails.
type Reading = fn(&str) -> Call<'_>;

pub struct Judgement {
    /// `None` when it is not declared.
    pub tool: Option<Tool>,
    /// `proceed`, `confirm` or `deny`.
    pub ruling: Ruling,
    /// The part of the arguments that a guardrail held. It is a payload, and only for the card.
    pub part: Option<String>,
    pub metered: bool,
}

impl Judgement {
    /// The permission for a model call through the gateway is its binding, so only the budget is left to ask.
    pub fn of_model_call() -> Self {
        let tool = Tool {
            name: MODEL_TOOL.into(),
            ..Tool::default()
        };
        Self {
            tool: Some(tool),
            ruling: proceed(),
            part: None,
            metered: true,
        }
    }

    /// Its permission is its binding too. It has an outside effect, so a tainted run needs a person.
    pub fn of_brokered_write(proposal: &Proposal, run: &Standing) -> Self {
        let tool = Tool {
            name: WRITE_TOOL.into(),
            action: ToolAction::External.into(),
            outside_effect: true,
            ..Tool::default()
        };
        let ruling = match hold_outbound(run) {
            Some(held) if !proposal.argument(BODY_DIGEST).is_null() => {
                let message = "this request needs a person, who could not read its body; send at most 128 KiB, plain or gzipped";
                deny(Reason::LimitExceeded, &held.rule, message)
            }
            held => held.unwrap_or_else(proceed),
        };
        Self {
            tool: Some(tool),
            ruling,
            part: None,
            metered: false,
        }
    }
}

/// Why a step of this run that reaches outside needs a person, if it does.
fn hold_outbound(run: &Standing) -> Option<Ruling> {
    let is_tainted = run.run().is_some_and(|run| run.tainted);
    is_tainted.then(|| {
        confirm(
            "tainted",
            "the run has read untrusted text, and this step reaches outside",
        )
    })
}

pub fn deny(reason: Reason, rule: &str, message: impl Into<String>) -> Ruling {
    Ruling {
        decision: Decision::Deny.into(),
        reason: reason.to_string(),
        rule: rule.into(),
        message: message.into(),
        ..Ruling::default()
    }
}

pub fn confirm(rule: &str, message: impl Into<String>) -> Ruling {
    Ruling {
        decision: Decision::Confirm.into(),
        retryable: true,
        ..deny(Reason::ApprovalRequired, rule, message)
    }
}

pub fn proceed() -> Ruling {
    Ruling {
        decision: Decision::Proceed.into(),
        ..Ruling::default()
    }
}

pub fn judge(proposal: &Proposal, catalog: &Catalog, run: &Standing) -> Judgement {
    let seen = field::given(&proposal.asked.schema_digest);
    let is_same = |tool: &&Tool| {
        tool.name == proposal.asked.tool
            && field::given(&tool.schema_digest)
                .zip(seen)
                .is_none_or(|(a, b)| a == b)
    };
    let Some(tool) = catalog.tools.iter().find(is_same) else {
        let ruling = deny(
            Reason::ToolNotDeclared,
            "",
            "that tool is not declared, or has changed since; use another",
        );
        return Judgement {
            tool: None,
            ruling,
            part: None,
            metered: false,
        };
    };

    let (guarded, part) = guard(proposal, tool, catalog).unzip();
    let is_outbound = tool.action() == ToolAction::External || tool.outside_effect;
    let is_high = tool.risk() == Risk::High
        || (tool.risk() == Risk::Unspecified && tool.action() == ToolAction::External);
    let findings = [
        run.resolution
            .containment()
            .filter(|granted| !granted.tool_classes.contains(&tool.class))
            .map(|_| {
                deny(
                    Reason::ToolClassNotAllowed,
                    &tool.class,
                    format!(
                        "your boundary does not grant the tool class `{}`; do without it",
                        tool.class
                    ),
                )
            }),
        manifest(proposal, tool, &catalog.skills),
        guarded,
        is_high.then(|| confirm("high_risk", "this tool is of high risk")),
        hold_outbound(run).filter(|_| is_outbound),
    ];
    // Deny beats confirm, and of equals the first is named.
    let strictest = findings
        .into_iter()
        .flatten()
        .min_by_key(|ruling| ruling.decision() != Decision::Deny);
    Judgement {
        tool: Some(tool.clone()),
        ruling: strictest.unwrap_or_else(proceed),
        part,
        metered: false,
    }
}

fn manifest(proposal: &Proposal, tool: &Tool, skills: &[Skill]) -> Option<Ruling> {
    let refuse = |rule: &str, why: &str| Some(deny(Reason::ManifestDenied, rule, why));
    let named = field::given(&proposal.asked.skill)
        .map(|name| skills.iter().find(|skill| skill.name == name));
    let counted: Vec<_> = match named {
        Some(None) => return refuse("", "that is not one of your skills"),
        Some(Some(skill)) if !skill.manifest.is_empty() => vec![skill],
        // Naming a skill that has no manifest must not lift the others'.
        _ => skills
            .iter()
            .filter(|skill| !skill.manifest.is_empty())
            .collect(),
    };
    counted.first()?;

    let mut held = None;
    for entity in entities(proposal, tool) {
        // A pattern cannot see where `..` leads, so such an entity is permitted only by `*` itself.
        let climbs = entity.split(['/', '\\']).any(|segment| segment == "..");
        // Rules for the host's files cannot know where a server was started, so the whole path counts too.
        let whole = Path::new(&proposal.place.workspace)
            .join(&entity)
            .to_string_lossy()
            .into_owned();
        let is_on_host = proposal.asked.on_host && !tool.path_argument.is_empty();
        let fits =
            |pattern: Pattern| pattern.matches(&entity) || (is_on_host && pattern.matches(&whole));
        let rules = counted
            .iter()
            .flat_map(|skill| skill.manifest.iter().map(move |rule| (skill, rule)));
        let matching = rules.filter(|(_, rule)| match (rule.effect(), climbs) {
            _ if rule.action != tool.action => false,
            (Effect::Deny, true) => true,
            (_, true) => rule.entity == "*",
            (Effect::Deny | Effect::Confirm, _) => {
                fits(Pattern::new_case_insensitive(&rule.entity))
            }
            _ => fits(Pattern::new(&rule.entity)),
        });
        let effect = |(skill, rule): (&&Skill, &paddock_api::policy::ManifestRule)| {
            let is_risky = skill.risk() == Risk::High && tool.action() != ToolAction::Read;
            (
                rule.effect().max(if is_risky {
                    Effect::Confirm
                } else {
                    Effect::Allow
                }),
                skill.name.clone(),
            )
        };
        match matching.map(effect).max() {
            None => return refuse("", "no skill of yours permits that action on that entity"),
            Some((Effect::Deny, skill)) => {
                return refuse(
                    &skill,
                    "your skill's manifest denies that action on that entity",
                );
            }
            Some((Effect::Confirm, skill)) => {
                held = Some(confirm(&skill, "the skill's manifest asks for a person"))
            }
            Some(_) => {}
        }
    }
    held
}

/// What the step acts on. With none, it acts on the empty entity, which only `*` matches.
fn entities(proposal: &Proposal, tool: &Tool) -> Vec<String> {
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let values: Vec<_> = tool
        .entity_arguments
        .iter()
        .map(|name| proposal.argument(name))
        .collect();
    let mut entities: Vec<_> = values
        .iter()
        .filter(|value| !value.is_null())
        .flat_map(|value| {
            value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice)
        })
        .map(text)
        .collect();
    if tool.path_argument.is_empty() && tool.shell_argument.is_empty() {
        entities = entities
            .iter()
            .flat_map(|entity| addresses(entity))
            .map(str::to_owned)
            .collect();
    }
    if !tool.path_argument.is_empty() {
        // One file has one name, which is relative to the workspace if it is in it.
        for path in &mut entities {
            let whole: std::path::PathBuf = Path::new(&proposal.place.cwd)
                .join(&*path)
                .components()
                .collect();
            *path = whole
                .strip_prefix(&proposal.place.workspace)
                .unwrap_or(&whole)
                .to_string_lossy()
                .into_owned();
        }
    }
    if entities.is_empty() {
        vec![String::new()]
    } else {
        entities
    }
}

/// Several mail addresses in one text are several entities, or `*@example.com` would permit all before its own.
fn addresses(entity: &str) -> Vec<&str> {
    if entity.matches('@').count() < 2 {
        return vec![entity];
    }
    entity
        .split(|c: char| matches!(c, ',' | ';') || c.is_whitespace())
        .filter(|one| !one.is_empty())
        .collect()
}

/// The guardrails' finding, and the part that it is about. This service cannot see the run's file system, so
/// it follows no link; the sandbox holds that line.
fn guard(proposal: &Proposal, tool: &Tool, catalog: &Catalog) -> Option<(Ruling, String)> {
    let place = &proposal.place;
    let on_host = proposal.asked.on_host;
    let context = Context {
        cwd: &place.cwd,
        workspace: &place.workspace,
        home: &place.home,
        sandboxed: catalog.sandboxed && !on_host,
        links: None,
    };
    let mut contexts = vec![context];
    // A server's directory is not a sandboxed run's to change, and a home directory is no run's. It is still what
    // the operator's relative rules mean, so both readings count.
    if on_host && (catalog.sandboxed || Path::new(&place.home).starts_with(&place.workspace)) {
        contexts.push(Context {
            workspace: NO_WORKSPACE,
            ..context
        });
    }
    let findings = contexts
        .iter()
        .filter_map(|context| guard_in(context, proposal, tool, catalog));
    findings.min_by_key(|(ruling, _)| ruling.decision() != Decision::Deny)
}

fn guard_in(
    context: &Context,
    proposal: &Proposal,
    tool: &Tool,
    catalog: &Catalog,
) -> Option<(Ruling, String)> {
    let rules: Vec<_> = catalog.guardrails.iter().map(Into::into).collect();
    let on_path: Reading = if tool.action() == ToolAction::Read {
        |path| Call::Read(path)
    } else {
        |path| Call::Write(path)
    };
    let judged: [(_, Reading); 2] = [
        (&tool.shell_argument, |script| Call::Shell(script)),
        (&tool.path_argument, on_path),
    ];

    let values = judged
        .into_iter()
        .filter(|(name, _)| !name.is_empty())
        .flat_map(|(name, call)| {
            // A tool that touches several files names them in a list. A list of words is no shell command.
            let values = match proposal.argument(name) {
                Value::Array(items) if !items.is_empty() && *name == tool.path_argument => items,
                value => vec![value],
            };
            values.into_iter().map(move |value| (name, call, value))
        });
    let findings = values.filter_map(|(name, call, value)| {
        let Some(text) = value.as_str() else {
            return Some((
                confirm(
                    "unparsed",
                    format!("its argument `{name}` is missing or is not text"),
                ),
                String::new(),
            ));
        };
        let verdict = guardrails::check(call(text), context, &rules);
        let finding = verdict.finding?;
        Some(match verdict.decision {
            guardrails::Decision::Deny => (
                deny(Reason::GuardrailDenied, &finding.rule, finding.reason),
                finding.part,
            ),
            _ => (confirm(&finding.rule, finding.reason), finding.part),
        })
    });
    findings.min_by_key(|(ruling, _)| ruling.decision() != Decision::Deny)
}
