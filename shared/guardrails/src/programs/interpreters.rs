//! Interpreters such as Python and Node. This module finds the code that one is asked to run.

use super::args::ParsedArgs;
use super::lexer::Language;
use super::{Invocation, KnownOutput, inline_code, wrappers};
use crate::Concern;
use crate::effect::FileAccess;
use crate::shell::Shell;
use crate::text::{base_name, in_list};

/// Entry points of frameworks, which are judged like programs.
const FRAMEWORK_SCRIPTS: &str = "manage.py artisan console setup.py";

pub fn run(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let language = if call.name.starts_with("py") {
        Language::Python
    } else {
        Language::Script
    };
    if language == Language::Python
        && let Some(at) = call.words.iter().take(3).position(|word| word == "-m")
    {
        return Some(shell.run(&call.words[at + 1..], call.input));
    }

    let (code_options, other_valued) = match call.name {
        _ if language == Language::Python => ("-c", "-W -X"),
        "php" => ("-r", "-d"),
        "perl" | "ruby" => ("-e -E", "-I -M -r"),
        _ => ("-e -p --eval --print", "-r --require --import"),
    };
    let words: Vec<_> = call
        .words
        .iter()
        .map(|word| without_backup_suffix(word))
        .collect();
    let args = ParsedArgs::parse_leading(&words, &format!("{code_options} {other_valued}"));
    let mut sources = args.values(code_options);
    if call.name == "deno" && args.operand(0) == "eval" {
        sources.push(args.operand(1));
    }
    if sources.is_empty() {
        return run_script_file(shell, call, &args, language);
    }
    if in_list("perl ruby", call.name) && args.has("-n -p -i") {
        // The code filters files, as sed does.
        let access = if args.has("-i") {
            FileAccess::Write
        } else {
            FileAccess::Read
        };
        shell.access_all(access, &args.operands);
        return None;
    }
    for source in sources {
        inline_code::follow(shell, source, language);
    }
    None
}

/// Follows an interpreter that takes its code from a file or from standard input.
fn run_script_file(
    shell: &mut Shell,
    call: Invocation,
    args: &ParsedArgs,
    language: Language,
) -> KnownOutput {
    let path = args.operand(0);
    if in_list(FRAMEWORK_SCRIPTS, base_name(path)) {
        return Some(shell.run(args.rest, call.input));
    }
    let names_url = args
        .operands
        .iter()
        .any(|word| word.starts_with("https://"));
    shell.flag_if(call.name == "deno" && names_url, Concern::RunDownload);
    let source = wrappers::program_text(shell, path, call.input);
    inline_code::follow(shell, &source, language);
    None
}

/// In `-i.bak` and `-pi.orig`, what follows the dot is a suffix and not more options.
fn without_backup_suffix(word: &str) -> String {
    match word.split_once("i.") {
        Some((options, _)) if in_list("- -p -n", options) => format!("{options}i"),
        _ => word.to_owned(),
    }
}
