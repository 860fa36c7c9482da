//! Laws that hold for every profile. A new coding agent is tested by them once it is in the list.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use paddock_api::{field, secrets::ModelApi};
use paddock_guardrails::{CallContext, Decision, ToolCall};
use paddock_sandbox::inside;
use paddock_workspace::{FileKind, GuardedFile};
use serde_json::json;

use crate::{
    CodingAgent, CodingAgentSetup, Interactive, Recipe, Transcript,
    hook::{Answer, Event, HookCommand, HookMode, Use},
    load_guard,
};

const BASE_URL: &str = "http://gateway.test/model";
const PROMPT: &str = "-review this";

fn plain_setup(agent: CodingAgent) -> CodingAgentSetup {
    CodingAgentSetup {
        client: agent,
        model: None,
        hook: None,
        mcp: false,
    }
}

fn recipe(setup: &CodingAgentSetup) -> Recipe {
    let base_urls = BTreeMap::from([(setup.client.apis()[0], BASE_URL.to_owned())]);
    setup.recipe(&base_urls, PROMPT).unwrap()
}

fn all_text(recipe: &Recipe) -> String {
    let mut parts = recipe.arguments.clone();
    parts.extend(recipe.files.values().cloned());
    parts.join("\n")
}

fn use_of(agent: CodingAgent, tool: &str) -> Use {
    let event = json!({"tool_name": tool, "tool_input": {}}).to_string();
    match agent.read_event(event.as_bytes()).unwrap() {
        Event::Before(call) => call.does,
        _ => panic!("{agent} misread the event"),
    }
}

/// Applies one edit of the hook to an imaginary settings directory.
fn edit_hook(
    agent: CodingAgent,
    command: Option<HookCommand<'_>>,
    before: &BTreeMap<PathBuf, String>,
) -> BTreeMap<PathBuf, String> {
    let read = |path: &Path| Ok(before.get(path).cloned());
    let edited = agent.edit_hook(Path::new("/settings"), command, &read);
    let mut after = before.clone();
    for file in edited.unwrap() {
        assert!(file.path.starts_with("/settings"), "{agent}");
        match file.content {
            Some(content) => after.insert(file.path, content),
            None => after.remove(&file.path),
        };
    }
    after
}

#[test]
fn each_name_means_one_agent() {
    let mut seen = BTreeSet::new();
    for agent in CodingAgent::ALL {
        for name in agent.profile.aliases.iter().chain([&agent.name()]) {
            assert!(seen.insert(*name), "`{name}` is used twice");
            assert_eq!(name.to_uppercase().parse(), Ok(*agent));
        }
        assert_eq!(agent.hook_name().parse(), Ok(*agent));
    }
    assert!("".parse::<CodingAgent>().is_err());
}

#[test]
fn the_services_accept_exactly_these_agents() {
    let names: Vec<_> = CodingAgent::ALL.iter().map(|agent| agent.name()).collect();
    assert_eq!(
        names,
        field::CODING_AGENTS,
        "update shared/api/src/field.rs"
    );
}

#[test]
fn each_agent_guards_its_instructions_and_its_settings() {
    for agent in CodingAgent::ALL {
        let directory = agent.profile.installation.settings_directory;
        // An agent whose settings are in `~/.NAME` also reads a project's `.NAME`.
        let below_config = directory.strip_prefix(".config/").unwrap_or(directory);
        let name = below_config.split('/').next().unwrap();
        let guards_settings = agent.profile.guarded_files.iter().any(|file| {
            file.kind == FileKind::Settings
                && file.name.trim_start_matches('.') == name.trim_start_matches('.')
        });
        assert!(guards_settings, "{agent} does not guard `{name}`");

        let instructions = GuardedFile::instructions(agent.instructions_file());
        assert!(
            agent.profile.guarded_files.contains(&instructions),
            "{agent}"
        );
    }
}

#[test]
fn the_load_guard_withholds_every_profiles_files() {
    for agent in CodingAgent::ALL {
        for file in agent.profile.guarded_files {
            let path = format!("src/{}/inner", file.name.to_uppercase());
            let kind = load_guard().loaded_as(path.as_bytes(), false);
            assert_eq!(kind, Some(file.kind), "{agent}: {path}");
        }
    }
}

/// Removing a name from a profile, or a whole profile, must not lift the guard from it unnoticed.
#[test]
fn the_load_guard_never_covers_less() {
    let instructions = "AGENTS.md AGENTS.override.md .agents CLAUDE.md CLAUDE.local.md GEMINI.md \
        .cursorrules .windsurfrules .github/copilot-instructions.md .github/instructions";
    let settings = ".mcp.json .ignore .rgignore .fdignore .claude .codex .gemini .geminiignore \
        .env .cursor .pi .opencode opencode.json opencode.jsonc .clinerules .windsurf \
        .vscode/tasks.json .vscode/mcp.json .github/agents .github/hooks .github/skills";
    for (paths, kind) in [
        (instructions, FileKind::Instructions),
        (settings, FileKind::Settings),
    ] {
        for path in paths.split_whitespace() {
            let loaded_as = load_guard().loaded_as(path.as_bytes(), false);
            assert_eq!(loaded_as, Some(kind), "{path}");
        }
    }
}

#[test]
fn a_guarded_name_is_one_path_component_of_one_kind() {
    let mut kinds = BTreeMap::new();
    for agent in CodingAgent::ALL {
        for file in agent.profile.guarded_files {
            assert!(!file.name.is_empty() && !file.name.contains(['/', '*']));
            // Withheld files are offered as data under names that begin with their number.
            assert!(!file.name.starts_with(|first: char| first.is_ascii_digit()));
            let kind = kinds.entry(file.name.to_lowercase()).or_insert(file.kind);
            assert_eq!(*kind, file.kind, "{}", file.name);
        }
    }
}

#[test]
fn a_recipe_needs_a_key_for_one_of_the_agents_apis() {
    for agent in CodingAgent::ALL {
        assert!(!agent.apis().contains(&ModelApi::Unspecified), "{agent}");
        let setup = plain_setup(*agent);
        assert!(setup.recipe(&BTreeMap::new(), PROMPT).is_err(), "{agent}");
        for api in agent.apis() {
            let base_urls = BTreeMap::from([(*api, BASE_URL.to_owned())]);
            assert!(setup.recipe(&base_urls, PROMPT).is_ok(), "{agent}");
        }
    }
}

#[test]
fn clouds_come_after_the_providers() {
    for agent in CodingAgent::ALL {
        let apis = agent.apis();
        assert!(apis.is_sorted_by_key(|api| api.is_cloud()), "{agent}");
    }
}

#[test]
fn a_switch_is_on_exactly_when_its_cloud_is_used() {
    for agent in CodingAgent::ALL {
        for switch in agent.clouds().switches {
            assert!(agent.apis().contains(&switch.api), "{agent}");
            for api in agent.apis() {
                let base_urls = BTreeMap::from([(*api, BASE_URL.to_owned())]);
                let recipe = plain_setup(*agent).recipe(&base_urls, PROMPT).unwrap();
                let is_on = recipe.variables.contains(&(switch.variable, "true"));
                assert_eq!(is_on, *api == switch.api, "{agent}");
            }
        }
    }
}

#[test]
fn no_variable_that_is_copied_into_a_sandbox_is_for_a_credential() {
    for agent in CodingAgent::ALL {
        for name in agent.clouds().model_variables {
            assert!(!paddock_trust::is_sensitive(name, ""), "{name}");
        }
    }
}

#[test]
fn a_recipe_passes_on_the_prompt_and_the_model() {
    for agent in CodingAgent::ALL {
        let recipe = recipe(&CodingAgentSetup {
            model: Some("chosen-model".into()),
            ..plain_setup(*agent)
        });
        assert!(recipe.arguments.contains(&PROMPT.to_owned()), "{agent}");
        assert!(all_text(&recipe).contains("chosen-model"), "{agent}");
    }
}

#[test]
fn a_recipe_has_the_hook_and_the_mcp_server_only_when_asked() {
    for agent in CodingAgent::ALL {
        let plain = plain_setup(*agent);
        assert!(!all_text(&recipe(&plain)).contains(inside::PADDOCK));

        let with_mcp = recipe(&CodingAgentSetup {
            mcp: true,
            ..plain.clone()
        });
        assert!(all_text(&with_mcp).contains(inside::PADDOCK), "{agent}");

        let with_hook = recipe(&CodingAgentSetup {
            hook: Some(HookMode::Unattended),
            ..plain
        });
        assert!(all_text(&with_hook).contains(inside::PADDOCK), "{agent}");
        assert!(all_text(&with_hook).contains("--unattended"), "{agent}");
        for path in with_hook.files.keys() {
            let directory = agent.profile.installation.settings_directory;
            assert!(Path::new(path).starts_with(directory), "{agent}: {path}");
        }
    }
}

#[test]
fn an_interactive_recipe_has_the_hook_and_no_file_that_a_transcript_could_replace() {
    for agent in CodingAgent::ALL {
        let setup = CodingAgentSetup {
            hook: Some(HookMode::Attended),
            ..plain_setup(*agent)
        };
        let base_urls = BTreeMap::from([(agent.apis()[0], BASE_URL.to_owned())]);
        let start = Interactive::default();
        let recipe = setup.interactive_recipe(&base_urls, "", start).unwrap();
        assert!(all_text(&recipe).contains(inside::PADDOCK), "{agent}");
        assert!(!recipe.arguments.contains(&String::new()), "{agent}");
        for path in recipe.files.into_keys() {
            assert!(
                Transcript::new(*agent, path, Vec::new()).is_err(),
                "{agent}"
            );
        }
    }
}

#[test]
fn installing_the_hook_is_repeatable_and_can_be_undone() {
    let command = HookCommand {
        program: "/opt/bin/paddock",
        mode: HookMode::Attended,
    };
    let has_hook = |files: &BTreeMap<PathBuf, String>| {
        files.values().any(|text| text.contains(command.program))
    };
    for agent in CodingAgent::ALL {
        let installed = edit_hook(*agent, Some(command), &BTreeMap::new());
        assert!(has_hook(&installed), "{agent}");
        assert_eq!(edit_hook(*agent, Some(command), &installed), installed);
        assert!(!has_hook(&edit_hook(*agent, None, &installed)), "{agent}");
    }
}

#[test]
fn the_guardrails_hold_each_agents_login_and_the_files_with_its_hook() {
    let context = CallContext {
        cwd: "/work",
        workspace: "/work",
        home: "/home/dev",
        sandboxed: false,
        links: None,
    };
    let assert_held = |call: ToolCall<'_>| {
        let decision = paddock_guardrails::check(call, &context, &[]).decision;
        let advice = "add it to shared/guardrails/src/judge/names.rs";
        assert_ne!(decision, Decision::Allow, "{call:?}: {advice}");
    };
    let command = HookCommand {
        program: "/opt/bin/paddock",
        mode: HookMode::Attended,
    };
    for agent in CodingAgent::ALL {
        let installation = &agent.profile.installation;
        let directory = installation.settings_directory;
        let login = format!("/home/dev/{directory}/{}", installation.login_file);
        assert_held(ToolCall::Read(&login));

        for path in edit_hook(*agent, Some(command), &BTreeMap::new()).keys() {
            let file = path.strip_prefix("/settings").unwrap().display();
            assert_held(ToolCall::Write(&format!("/work/{directory}/{file}")));
        }
    }
}

#[test]
fn an_unknown_tool_goes_to_the_gate_under_its_own_name() {
    for agent in CodingAgent::ALL {
        assert_eq!(use_of(*agent, "send_mail"), Use::Other, "{agent}");
        assert_eq!(use_of(*agent, "mcp__other__send"), Use::Other, "{agent}");
        assert_eq!(use_of(*agent, "mcp__paddock__comment"), Use::PaddockMcp);
        for tool in agent.profile.tools.internal {
            assert_eq!(use_of(*agent, tool), Use::Think, "{agent}: {tool}");
        }
    }
}

#[test]
fn an_objection_is_a_denial_unless_the_agent_can_ask() {
    for agent in CodingAgent::ALL {
        let printed = |answer| agent.write_answer(&answer).unwrap_or_default().to_string();
        for answer in [Answer::Deny("why".into()), Answer::Stop("why".into())] {
            let text = printed(answer);
            assert!(text.contains("deny"), "{agent}: {text}");
            assert!(text.contains("paddock: why"), "{agent}: {text}");
        }
        let asked = printed(Answer::Ask("why".into()));
        assert_eq!(asked.contains("deny"), !agent.can_ask(), "{agent}");

        // "allow" would skip the agent's own permission rules.
        let silent = printed(Answer::NoObjection);
        assert!(!silent.contains("deny") && !silent.contains("allow"));
    }
}
