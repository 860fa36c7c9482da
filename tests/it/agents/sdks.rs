//! The providers' official SDKs, each in a streamed tool loop under `paddock run --provider`.
//!
//! The loops are the scripts in `tests/agents/sdks`.

use std::{fs, os::unix::fs::symlink, path::Path};

use serde_json::json;

use super::{KEY, mock_model::MockModel};
use crate::rig::{Dialect, Output, Paddock, REASONING_SIGNATURE, ROOT, Repo, provided};

#[derive(Clone, Copy)]
enum Language {
    Python,
    TypeScript,
}

/// A model provider, as `paddock run` and the SDKs know it.
struct Vendor {
    name: &'static str,
    key_variable: &'static str,
    url_variable: &'static str,
    base_path: &'static str,
    key_header: &'static str,
}

const ANTHROPIC: Vendor = Vendor {
    name: "anthropic",
    key_variable: "ANTHROPIC_API_KEY",
    url_variable: "ANTHROPIC_BASE_URL",
    base_path: "",
    key_header: "x-api-key",
};

const OPENAI: Vendor = Vendor {
    name: "openai",
    key_variable: "OPENAI_API_KEY",
    url_variable: "OPENAI_BASE_URL",
    base_path: "/v1",
    key_header: "authorization",
};

const GOOGLE: Vendor = Vendor {
    name: "gemini",
    key_variable: "GEMINI_API_KEY",
    url_variable: "GOOGLE_GEMINI_BASE_URL",
    base_path: "",
    key_header: "x-goog-api-key",
};

/// A script in which the model asks for the weather once, and then says "done".
struct ToolLoop {
    /// The file's name, without its extension.
    script: &'static str,
    vendor: Vendor,
    dialect: Dialect,
    /// Parts of the first answer, which must come back to the provider in the second call.
    sent_back: &'static [&'static str],
}

impl ToolLoop {
    /// Checks that the loop finishes with the real key, and is charged what it used.
    fn finish(&self, language: Language) -> Output {
        let model = MockModel::start(self.dialect, |_, results| {
            (results == 0).then(|| ("get_weather".to_owned(), json!({"city": "Oslo"})))
        });
        let output = self.run(language, &model).exits(0).says("model: done");

        let calls = model.calls();
        assert_eq!(calls.len(), 2, "{output:?}");
        for call in &calls {
            let credential = call.header(self.vendor.key_header);
            assert_eq!(credential.trim_start_matches("Bearer "), KEY);
            assert!(call.json().get("thread").is_none(), "{}", call.body);
        }
        let second = calls[1].json().to_string();
        assert!(second.contains("It is sunny in Oslo."), "{second}");
        for part in self.sent_back {
            assert!(second.contains(part), "no {part} in {second}");
        }

        model.assert_charged_exactly(&output.json());
        output
    }

    fn run(&self, language: Language, model: &MockModel) -> Output {
        let vendor = &self.vendor;
        let mut paddock = Paddock::new();
        paddock
            .set("PATH", provided("PADDOCK_TEST_AGENTS_PATH"))
            .set(vendor.key_variable, KEY)
            .set(vendor.url_variable, model.url() + vendor.base_path);

        let repo = Repo::empty();
        let python = provided("PADDOCK_TEST_PYTHON");
        let node_modules = provided("PADDOCK_TEST_NODE_MODULES");
        let mut args = vec!["run", "--json", "--timeout", "2m", "--repo", repo.arg()];
        args.extend(["--provider", vendor.name]);
        let file = match language {
            Language::Python => {
                args.extend(["--", &python]);
                format!("{}.py", self.script)
            }
            Language::TypeScript => {
                symlink(&node_modules, repo.path.join("node_modules")).unwrap();
                args.extend(["--mount-ro", &node_modules, "--", "node"]);
                format!("{}.ts", self.script)
            }
        };
        args.push(&file);

        let source = Path::new(ROOT).join("tests/agents/sdks").join(&file);
        repo.commit([(&file, fs::read(source).unwrap())]);
        paddock.run(&args)
    }

    fn finish_with_nothing_refused(&self, language: Language) {
        let output = self.finish(language);
        assert_eq!(output.json()["blocked"], json!([]), "{output:?}");
    }
}

/// The tool runner first asks for a message thread. It sends whole conversations instead only if
/// the refusal has the error code `thread_unsupported_request`.
fn anthropic_messages(language: Language) {
    let tool_loop = ToolLoop {
        script: "anthropic_messages",
        vendor: ANTHROPIC,
        dialect: Dialect::Anthropic,
        sent_back: &[
            REASONING_SIGNATURE,
            r#""caller":{"type":"direct"}"#,
            r#""cited_text":"Monday: Oslo.""#,
        ],
    };
    let output = tool_loop.finish(language);
    output.says("The server cannot thread this request; continuing without a thread");
}

fn openai_responses(language: Language) {
    let tool_loop = ToolLoop {
        script: "openai_responses",
        vendor: OPENAI,
        dialect: Dialect::OpenaiResponses,
        sent_back: &[
            REASONING_SIGNATURE,
            r#""annotations":[]"#,
            r#""logprobs":[]"#,
            r#""phase":"commentary""#,
            r#""status":"completed""#,
        ],
    };
    tool_loop.finish_with_nothing_refused(language);
}

fn openai_chat(language: Language) {
    let tool_loop = ToolLoop {
        script: "openai_chat",
        vendor: OPENAI,
        dialect: Dialect::OpenaiChat,
        sent_back: &[r#""content":"I will check.""#, r#""tool_calls":"#],
    };
    tool_loop.finish_with_nothing_refused(language);
}

fn google_chat(language: Language) {
    let tool_loop = ToolLoop {
        script: "google_chat",
        vendor: GOOGLE,
        dialect: Dialect::Gemini,
        sent_back: &[REASONING_SIGNATURE],
    };
    tool_loop.finish_with_nothing_refused(language);
}

/// Declares a module for each of these functions, with a test for each language.
macro_rules! in_each_language {
    ($($check:ident),*) => {$(
        mod $check {
            use super::Language;

            #[test]
            #[ignore = "run with `tests/run agents`"]
            fn python_finishes_a_streamed_tool_loop() {
                super::$check(Language::Python);
            }

            #[test]
            #[ignore = "run with `tests/run agents`"]
            fn typescript_finishes_a_streamed_tool_loop() {
                super::$check(Language::TypeScript);
            }
        }
    )*};
}

in_each_language!(
    anthropic_messages,
    openai_responses,
    openai_chat,
    google_chat
);
