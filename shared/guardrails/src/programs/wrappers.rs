//! Programs that run another command, given as words or as a script.

use super::args::Args;
use super::{Invocation, Output, code};
use crate::Concern;
use crate::effect::Access;
use crate::shell::Shell;
use crate::text::{FETCHED, SECRET, UNSET, listed};

/// Programs, the subcommands that make them wrappers, the options that take a value, and how many
/// operands come before the inner command.
const WRAPPERS: &[(&str, &str, &str, usize)] = &[
    (
        "sudo doas pkexec",
        "",
        "-u -g -h -p -C -D -R -T -U --user --group --chdir",
        0,
    ),
    ("env", "", "-u -C -S --unset --chdir --split-string", 0),
    (
        "command builtin nohup setsid busybox unbuffer chronic caffeinate cross-env fakeroot torsocks shx",
        "",
        "",
        0,
    ),
    ("exec", "", "-a", 0),
    ("time", "", "-f -o --format --output", 0),
    (
        "nice ionice stdbuf",
        "",
        "-n -c -i -o -e --adjustment --class",
        0,
    ),
    ("timeout gtimeout", "", "-s -k --signal --kill-after", 1),
    ("taskset chrt gosu su-exec chroot", "", "", 1),
    ("flock", "", "-w -E --timeout", 1),
    ("watch", "", "-n --interval", 0),
    ("strace ltrace valgrind xvfb-run", "", "-o -e -p -s", 0),
    ("sshpass", "", "-p -f", 0),
    ("dotenv", "", "-e -f -c -v", 0),
    (
        "npx bunx pnpx uvx",
        "",
        "-p -c --package --call --from --with --python",
        0,
    ),
    (
        "npm pnpm yarn bun",
        "exec dlx x",
        "-p -c -C -w -F --package --call --prefix --dir --cwd --filter --workspace",
        0,
    ),
    (
        "uv poetry pipenv pdm hatch rye pipx pixi conda mamba micromamba",
        "run",
        "-n -p -e -C --name --prefix --with --python --project --directory --extra --group --package --env-file --spec",
        0,
    ),
    ("bundle rbenv pyenv asdf composer opam stack", "exec", "", 0),
    ("direnv aws-vault mise", "exec", "", 1),
    ("rustup", "run", "", 1),
    ("nix", "develop shell", "", 0),
    (
        "op doppler infisical railway heroku",
        "run",
        "-a -p --app --project --config --env --env-file",
        0,
    ),
];

/// Tools that package managers run by bare name, as in `pnpm prisma migrate reset`.
const PROJECT_TOOLS: &str = "prisma drizzle-kit sequelize sequelize-cli typeorm knex rimraf wrangler vercel netlify \
    firebase supabase cdk serverless sls lerna changeset semantic-release";

/// Follows the inner command, if the program is a wrapper.
pub fn unwrap(shell: &mut Shell, call: Invocation) -> Output {
    let (_, subcommands, valued, skipped) = WRAPPERS
        .iter()
        .find(|(names, ..)| listed(names, call.name))?;
    let outer = call.leading(valued);
    if listed("pnpm yarn bun", call.name) && listed(PROJECT_TOOLS, outer.operand(0)) {
        return Some(shell.run(outer.rest, call.input));
    }
    if !subcommands.is_empty() && !listed(subcommands, outer.operand(0)) {
        return None;
    }
    let args = Args::parse(
        if subcommands.is_empty() {
            call.words
        } else {
            outer.rest_from(1)
        },
        valued,
        true,
    );
    if call.name == "command" && args.has("-v -V") {
        return None;
    }
    let inner = args.rest_from(*skipped);
    let inner = &inner[inner.iter().take_while(|word| listed("- --", word)).count()..];
    let (settings, inner) = inner.split_at(
        inner
            .iter()
            .take_while(|word| word.contains('=') && call.name != "watch")
            .count(),
    );
    if listed("command builtin", call.name) {
        return Some(shell.run(inner, call.input));
    }
    Some(shell.subshell(|shell| {
        for (name, value) in settings
            .iter()
            .filter_map(|setting| setting.split_once('='))
        {
            shell.set(name, value);
        }
        for directory in [&outer, &args]
            .iter()
            .find_map(|args| args.value("-C -D --chdir --directory --dir --cwd"))
            .iter()
        {
            shell.change_directory(directory);
        }
        let script_option = if listed("npx npm", call.name) {
            "-c --call"
        } else {
            "-S --split-string"
        };
        match (call.name, inner, args.value(script_option)) {
            (_, _, Some(text)) => script(shell, &format!("{text} {}", inner.join(" ")), call.input),
            ("watch", ..) => script(shell, &inner.join(" "), call.input),
            ("flock", [option, text], _) if option == "-c" => script(shell, text, call.input),
            ("sudo", [], _) if args.has("-s -i") => script(shell, call.input, ""),
            ("env", [], _) if !args.has("-i") => SECRET.to_owned(),
            _ => shell.run(inner, call.input),
        }
    }))
}

/// Follows text that a program hands to a shell.
pub fn script(shell: &mut Shell, text: &str, input: &str) -> String {
    shell.hold_if(text.trim() == UNSET, Concern::UnknownCommand);
    shell.script(text, input)
}

/// What a program would run: standard input, or a file if this call wrote it.
pub fn program_text(shell: &mut Shell, path: &str, input: &str) -> String {
    if path.is_empty() || listed("- /dev/stdin", path) {
        input.to_owned()
    } else {
        shell.written(path).unwrap_or_default()
    }
}

pub fn shell(shell: &mut Shell, call: Invocation) -> Output {
    let args = call.leading("-o -O --rcfile --init-file");
    if args.has("-n --version") {
        return None;
    }
    let output = shell.subshell(|shell| {
        if args.has("-c") {
            shell.set("0", args.operands.get(1).unwrap_or(&UNSET));
            shell.set_arguments(args.rest_from(2));
            return script(shell, args.operand(0), call.input);
        }
        let path = if args.has("-s") { "" } else { args.operand(0) };
        let text = program_text(shell, path, call.input);
        shell.set_arguments(args.rest_from(usize::from(!path.is_empty())));
        script(shell, &text, "")
    });
    Some(output).filter(|output| !output.is_empty())
}

/// A file that this call wrote and now runs by its path.
pub fn executable(shell: &mut Shell, text: &str, call: Invocation) -> String {
    let interpreter = text
        .lines()
        .next()
        .filter(|line| line.starts_with("#!"))
        .unwrap_or("sh");
    shell.subshell(|shell| {
        if text.starts_with(FETCHED) || interpreter.contains("sh") {
            shell.set_arguments(call.words);
            script(shell, text, call.input)
        } else {
            code::inline(shell, text, interpreter.contains("python"));
            String::new()
        }
    })
}

pub fn evaluate(shell: &mut Shell, call: Invocation) -> Output {
    let first = call.leading("").operand(0);
    Some(match call.name {
        "eval" => script(shell, &call.words.join(" "), call.input),
        "trap" => shell.subshell(|shell| script(shell, first, "")),
        "alias" => shell.subshell(|shell| {
            script(
                shell,
                first.split_once('=').map_or("", |(_, text)| text),
                "",
            )
        }),
        _ => {
            shell.touch(Access::Read, first);
            let text = program_text(shell, first, call.input);
            script(shell, &text, "")
        }
    })
}

pub fn with_script_option(shell: &mut Shell, call: Invocation) -> Output {
    let args = call.args("-c -s -u -g --run --command --shell --user");
    Some(
        shell.subshell(|shell| match args.value("-c --command --run") {
            Some(text) => script(shell, text, call.input),
            None if args.has("-u --user") => {
                shell.run(call.leading("-u -g --user").rest, call.input)
            }
            None => script(shell, call.input, ""),
        }),
    )
}

pub fn tmux(shell: &mut Shell, call: Invocation) -> Output {
    let args = call.args("-s -t -n -c -x -y -L -S");
    // Other runs of keys are more likely meant for an editor than for a shell.
    if let ["new" | "new-session" | "new-window" | "split-window", text]
    | ["send" | "send-keys", text, "Enter" | "C-m"] = args.operands[..]
    {
        shell.subshell(|shell| script(shell, text, ""));
    }
    None
}
