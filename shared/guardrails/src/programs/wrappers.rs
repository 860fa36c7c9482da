//! Programs that run another command, given as words or as a script.

use super::args::{ParsedArgs, split_leading};
use super::lexer::Language;
use super::{Invocation, KnownOutput, inline_code};
use crate::Concern;
use crate::effect::FileAccess;
use crate::shell::Shell;
use crate::text::{FETCHED, SECRET, UNSET, in_list};

/// Programs that take another command as their last arguments, as `sudo` does.
struct CommandWrapper {
    programs: &'static str,
    /// The subcommands that make the program a wrapper. With none, it always is one.
    subcommands: &'static str,
    /// The options that take a value.
    valued: &'static str,
    /// How many operands come before the inner command.
    own_operands: usize,
}

const fn wrapper(programs: &'static str) -> CommandWrapper {
    CommandWrapper {
        programs,
        subcommands: "",
        valued: "",
        own_operands: 0,
    }
}

impl CommandWrapper {
    const fn subcommands(mut self, subcommands: &'static str) -> Self {
        self.subcommands = subcommands;
        self
    }

    const fn valued(mut self, valued: &'static str) -> Self {
        self.valued = valued;
        self
    }

    const fn own_operands(mut self, count: usize) -> Self {
        self.own_operands = count;
        self
    }
}

const WRAPPERS: &[CommandWrapper] = &[
    wrapper("sudo doas pkexec").valued("-u -g -h -p -C -D -R -T -U --user --group --chdir"),
    wrapper("env").valued("-u -C -S --unset --chdir --split-string"),
    wrapper(
        "command builtin nohup setsid busybox unbuffer chronic caffeinate cross-env fakeroot \
         torsocks shx",
    ),
    wrapper("exec").valued("-a"),
    wrapper("time").valued("-f -o --format --output"),
    wrapper("nice ionice stdbuf").valued("-n -c -i -o -e --adjustment --class"),
    wrapper("timeout gtimeout")
        .valued("-s -k --signal --kill-after")
        .own_operands(1),
    wrapper("taskset chrt gosu su-exec chroot").own_operands(1),
    wrapper("flock").valued("-w -E --timeout").own_operands(1),
    wrapper("watch").valued("-n --interval"),
    wrapper("strace ltrace valgrind xvfb-run").valued("-o -e -p -s"),
    wrapper("sshpass").valued("-p -f"),
    wrapper("dotenv").valued("-e -f -c -v"),
    wrapper("npx bunx pnpx uvx").valued("-p -c --package --call --from --with --python"),
    wrapper("npm pnpm yarn bun")
        .subcommands("exec dlx x")
        .valued("-p -c -C -w -F --package --call --prefix --dir --cwd --filter --workspace"),
    wrapper("uv poetry pipenv pdm hatch rye pipx pixi conda mamba micromamba")
        .subcommands("run")
        .valued(
            "-n -p -e -C --name --prefix --with --python --project --directory --extra --group \
             --package --env-file --spec",
        ),
    wrapper("bundle rbenv pyenv asdf composer opam stack").subcommands("exec"),
    wrapper("direnv aws-vault mise")
        .subcommands("exec")
        .own_operands(1),
    wrapper("rustup").subcommands("run").own_operands(1),
    wrapper("nix").subcommands("develop shell"),
    wrapper("op doppler infisical railway heroku")
        .subcommands("run")
        .valued("-a -p --app --project --config --env --env-file"),
];

/// Tools that package managers run by bare name, as in `pnpm prisma migrate reset`.
const PROJECT_TOOLS: &str = "prisma drizzle-kit sequelize sequelize-cli typeorm knex rimraf \
    wrangler vercel netlify firebase supabase cdk serverless sls lerna changeset semantic-release";

/// Follows the inner command and returns its output, if the program is a wrapper.
pub fn run_inner_command(shell: &mut Shell, call: Invocation) -> Option<String> {
    const DIRECTORY_OPTIONS: &str = "-C -D --chdir --directory --dir --cwd";

    let wrapper = WRAPPERS
        .iter()
        .find(|wrapper| in_list(wrapper.programs, call.name))?;
    let outer = call.leading_args(wrapper.valued);
    if in_list("pnpm yarn bun", call.name) && in_list(PROJECT_TOOLS, outer.operand(0)) {
        return Some(shell.run(outer.rest, call.input));
    }
    let words = if wrapper.subcommands.is_empty() {
        call.words
    } else if in_list(wrapper.subcommands, outer.operand(0)) {
        outer.rest_from(1)
    } else {
        return None;
    };
    let args = ParsedArgs::parse_leading(words, wrapper.valued);
    if call.name == "command" && args.has("-v -V") {
        return None;
    }

    let inner = args.rest_from(wrapper.own_operands);
    let (_, inner) = split_leading(inner, |word| in_list("- --", word));
    let (assignments, inner) =
        split_leading(inner, |word| word.contains('=') && call.name != "watch");
    if in_list("command builtin", call.name) {
        // These two run the command in the current shell.
        return Some(shell.run(inner, call.input));
    }
    let output = shell.subshell(|shell| {
        for assignment in assignments {
            if let Some((name, value)) = assignment.split_once('=') {
                shell.set(name, value);
            }
        }
        if let Some(directory) = outer
            .value(DIRECTORY_OPTIONS)
            .or(args.value(DIRECTORY_OPTIONS))
        {
            shell.change_directory(directory);
        }
        run_wrapped(shell, call, &args, inner)
    });
    Some(output)
}

/// Runs the `inner` words as this wrapper would: as a command, or as a script.
fn run_wrapped(shell: &mut Shell, call: Invocation, args: &ParsedArgs, inner: &[String]) -> String {
    let script_option = match call.name {
        "npx" | "npm" => "-c --call",
        _ => "-S --split-string",
    };
    if let Some(script) = args.value(script_option) {
        return run_script(shell, &format!("{script} {}", inner.join(" ")), call.input);
    }
    match (call.name, inner) {
        ("watch", _) => run_script(shell, &inner.join(" "), call.input),
        ("flock", [option, script]) if option == "-c" => run_script(shell, script, call.input),
        ("sudo", []) if args.has("-s -i") => run_script(shell, call.input, ""),
        ("env", []) if !args.has("-i") => SECRET.to_owned(),
        _ => shell.run(inner, call.input),
    }
}

/// Follows text that a program hands to a shell.
pub fn run_script(shell: &mut Shell, text: &str, input: &str) -> String {
    shell.flag_if(text.trim() == UNSET, Concern::UnknownCommand);
    shell.script(text, input)
}

/// What a program would run: standard input, or a file if this call wrote it.
pub fn program_text(shell: &mut Shell, path: &str, input: &str) -> String {
    if path.is_empty() || in_list("- /dev/stdin", path) {
        input.to_owned()
    } else {
        shell.written_content(path).unwrap_or_default()
    }
}

/// Handles `sh`, `bash` and the other shells.
pub fn shell(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let args = call.leading_args("-o -O --rcfile --init-file");
    if args.has("-n --version") {
        return None;
    }
    let output = shell.subshell(|shell| {
        if args.has("-c") {
            shell.set("0", args.operands.get(1).unwrap_or(&UNSET));
            shell.set_arguments(args.rest_from(2));
            return run_script(shell, args.operand(0), call.input);
        }
        let path = if args.has("-s") { "" } else { args.operand(0) };
        let script = program_text(shell, path, call.input);
        let first_argument = if path.is_empty() { 0 } else { 1 };
        shell.set_arguments(args.rest_from(first_argument));
        run_script(shell, &script, "")
    });
    if output.is_empty() {
        None
    } else {
        Some(output)
    }
}

/// Follows a file that this call wrote and now runs by its path.
pub fn run_executable(shell: &mut Shell, content: &str, call: Invocation) -> String {
    let interpreter = match content.lines().next() {
        Some(line) if line.starts_with("#!") => line,
        _ => "sh",
    };
    shell.subshell(|shell| {
        if content.starts_with(FETCHED) || interpreter.contains("sh") {
            shell.set_arguments(call.words);
            return run_script(shell, content, call.input);
        }
        let language = if interpreter.contains("python") {
            Language::Python
        } else {
            Language::Script
        };
        inline_code::follow(shell, content, language);
        String::new()
    })
}

/// Handles `eval`, `trap`, `alias` and `source`.
pub fn evaluate(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let first = call.leading_args("").operand(0);
    let output = match call.name {
        "eval" => run_script(shell, &call.words.join(" "), call.input),
        "trap" => shell.subshell(|shell| run_script(shell, first, "")),
        "alias" => {
            let (_name, script) = first.split_once('=').unwrap_or_default();
            shell.subshell(|shell| run_script(shell, script, ""))
        }
        _ => {
            shell.access(FileAccess::Read, first);
            let script = program_text(shell, first, call.input);
            run_script(shell, &script, "")
        }
    };
    Some(output)
}

/// Handles the programs that start a shell and take its script as an option, such as `su -c`.
pub fn with_script_option(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let args = call.args("-c -s -u -g --run --command --shell --user");
    let output = shell.subshell(|shell| {
        if let Some(script) = args.value("-c --command --run") {
            run_script(shell, script, call.input)
        } else if args.has("-u --user") {
            shell.run(call.leading_args("-u -g --user").rest, call.input)
        } else {
            run_script(shell, call.input, "")
        }
    });
    Some(output)
}

pub fn tmux(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let args = call.args("-s -t -n -c -x -y -L -S");
    // Other runs of keys are more likely meant for an editor than for a shell.
    if let ["new" | "new-session" | "new-window" | "split-window", text]
    | ["send" | "send-keys", text, "Enter" | "C-m"] = args.operands[..]
    {
        shell.subshell(|shell| run_script(shell, text, ""));
    }
    None
}
