//! Programs that show or filter the content of files.

use super::{Invocation, Output, code};
use crate::effect::Access;
use crate::shell::Shell;
use crate::text::{ENTRY, FETCHED, OPAQUE, SECRET, listed, listed_glob};

/// Programs whose operands are files to show, the options that take a value, and whether the output
/// holds the same lines as the input.
const READERS: &[(&str, &str, bool)] = &[
    ("cat tac bat batcat less more most zcat pv", "", true),
    ("head tail", "-n -c --lines --bytes", true),
    ("sort uniq shuf", "-k -t -o -n --output", true),
    ("cut paste join column", "-d -f -c -b -s", false),
    (
        "nl rev fold fmt pr expand strings xxd od hexdump hd base64 base32 iconv envsubst json.tool",
        "",
        false,
    ),
    ("diff sdiff colordiff comm", "-x -I --exclude", false),
    (
        "vi vim nvim view nano emacs ed ex code open xdg-open",
        "-c",
        false,
    ),
];

/// Programs, and their options that name a file to read, then those that name one to write.
const FILE_OPTIONS: &[(&str, &str, &str)] = &[
    ("openssl", "-in", "-out -keyout"),
    (
        "sort gcc g++ cc clang rustc go pandoc gpg",
        "",
        "-o --output",
    ),
    ("ssh-keygen", "", "-f"),
    ("pg_dump", "", "-f --file"),
    ("patch", "", "-d --directory"),
];

/// What becomes of input that went through a program about which nothing is known.
pub fn derived(input: &str) -> String {
    if input.contains(FETCHED) {
        FETCHED
    } else {
        OPAQUE
    }
    .to_owned()
        + "\n"
}

pub fn other(shell: &mut Shell, call: Invocation) -> Output {
    file_options(shell, call);
    if call.name == "tr" {
        return Some(call.input.to_owned());
    }
    let (_, valued, same_lines) = READERS
        .iter()
        .find(|(names, ..)| listed(names, call.name))?;
    let args = call.args(valued);
    shell.touch_all(Access::Read, &args.operands);
    let mut text = if args.operands.is_empty() {
        call.input.to_owned()
    } else {
        String::new()
    };
    for path in &args.operands {
        text += &if *path == "-" {
            derived(call.input)
        } else {
            shell.written(path).unwrap_or_else(|| derived(""))
        };
    }
    match call.name {
        "base64" | "xxd" if args.has("-d -D -r --decode") && !text.contains(SECRET) => {
            Some(FETCHED.to_owned())
        }
        "base64" | "xxd" | "rev" if text.contains(SECRET) => Some(SECRET.to_owned()),
        "head" | "tail" | "shuf" => Some(narrow(&text)),
        _ => same_lines.then_some(text),
    }
}

fn file_options(shell: &mut Shell, call: Invocation) {
    let Some((_, reads, writes)) = FILE_OPTIONS
        .iter()
        .find(|(names, ..)| listed(names, call.name))
    else {
        return;
    };
    let given = |options| call.words.iter().any(|word| listed(options, word));
    // Certificates, public halves and keys that are only just being made are no secret.
    let harmless = match call.name {
        "openssl" => !given("rsa ec pkey pkcs8 pkcs12 enc base64") || given("-pubout"),
        "ssh-keygen" => given("-l -y -F"),
        _ => false,
    };
    for pair in call.words.windows(2).filter(|_| !harmless) {
        if listed(reads, &pair[0]) {
            shell.touch(Access::Read, &pair[1]);
        } else if listed(writes, &pair[0]) {
            shell.touch(Access::Write, &pair[1]);
        }
    }
}

/// Some of the lines: a listing of everything becomes one of some entries.
fn narrow(text: &str) -> String {
    text.replace("/*\n", &format!("/{ENTRY}\n"))
        .split_inclusive('\n')
        .map(|line| if line == "*\n" { ENTRY } else { line })
        .collect()
}

pub fn grep(shell: &mut Shell, call: Invocation) -> Output {
    let common =
        "-e -f -m -A -B -C --regexp --file --max-count --context --include --exclude --exclude-dir";
    let valued = if call.name == "rg" {
        format!("{common} -g -t -T -r -j --glob --type --replace")
    } else {
        common.to_owned()
    };
    let args = call.args(&valued);
    if args.has("--files") {
        return Some(
            args.operands
                .iter()
                .map(|root| format!("{root}/{ENTRY}\n"))
                .collect(),
        )
        .filter(|text: &String| !text.is_empty());
    }
    let files = args.operands_from(usize::from(!args.has("-e -f --regexp --file")));
    shell.touch_all(Access::Read, files);
    if args.has("-l -L --files-with-matches") {
        return Some(
            files
                .first()
                .map_or(ENTRY.to_owned(), |root| format!("{root}/{ENTRY}"))
                + "\n",
        );
    }
    shell.touch_all(
        Access::Read,
        args.values("--include -g --glob")
            .iter()
            .filter(|glob| !glob.starts_with('!')),
    );
    if !files.is_empty() || args.has("-q -c --quiet --count") {
        return None;
    }
    let pattern = args
        .value("-e --regexp")
        .unwrap_or(args.operand(0))
        .to_ascii_lowercase();
    let seeks_secrets = listed_glob(
        "*key* *token* *secret* *pass* *cred* *auth* *aws* *database* *api*",
        &pattern,
    );
    Some(match call.input {
        input if args.has("-v --invert-match") => input.to_owned(),
        input if seeks_secrets => narrow(input),
        input => narrow(&input.replace(SECRET, OPAQUE)),
    })
}

/// Programs that take a script and then files, which they can also change in place.
pub fn transform(shell: &mut Shell, call: Invocation) -> Output {
    let (valued, scripts) = match call.name {
        "sed" | "gsed" => ("-e -f --expression --file", "-e -f --expression --file"),
        "jq" | "yq" => (
            "-f -o -p --from-file --indent --arg --argjson",
            "-f --from-file",
        ),
        _ => ("-F -v -f -i --file", "-f --file"),
    };
    // BSD sed takes the backup suffix as a word of its own, most often an empty one.
    let words: Vec<_> = call
        .words
        .iter()
        .filter(|word| !word.is_empty())
        .cloned()
        .collect();
    let in_place = words
        .iter()
        .any(|word| word.starts_with("-i") && !call.name.ends_with("awk"));
    let words: Vec<_> = words
        .into_iter()
        .filter(|word| !(in_place && word.starts_with("-i")))
        .collect();
    let args = Invocation {
        words: &words,
        ..call
    }
    .args(valued);
    let subcommand = call.name == "yq" && listed("e eval", args.operand(0));
    let skipped = usize::from(!args.has(scripts))
        + usize::from(subcommand)
        + args.values("--arg --argjson").len();
    let files = args.operands_from(skipped);
    if call.name.ends_with("awk") && skipped > 0 {
        code::inline(shell, args.operand(0), false);
    }
    if in_place || args.has("-i --in-place --inplace") {
        shell.touch_all(Access::Write, files);
    }
    shell.touch_all(Access::Read, files);
    None
}
