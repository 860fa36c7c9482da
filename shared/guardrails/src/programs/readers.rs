//! Programs that show or filter the content of files.

use super::args::ParsedArgs;
use super::lexer::Language;
use super::{Invocation, KnownOutput, inline_code};
use crate::effect::FileAccess;
use crate::shell::Shell;
use crate::text::{FETCHED, OPAQUE, SECRET, SOME_ENTRY, in_glob_list, in_list};

/// Programs whose operands are files to show.
struct FileReader {
    programs: &'static str,
    /// The options that take a value.
    valued: &'static str,
    /// Whether the output consists of the input's lines.
    keeps_lines: bool,
}

const FILE_READERS: &[FileReader] = &[
    FileReader {
        programs: "cat tac bat batcat less more most zcat pv",
        valued: "",
        keeps_lines: true,
    },
    FileReader {
        programs: "head tail",
        valued: "-n -c --lines --bytes",
        keeps_lines: true,
    },
    FileReader {
        programs: "sort uniq shuf",
        valued: "-k -t -o -n --output",
        keeps_lines: true,
    },
    FileReader {
        programs: "cut paste join column",
        valued: "-d -f -c -b -s",
        keeps_lines: false,
    },
    FileReader {
        programs: "nl rev fold fmt pr expand strings xxd od hexdump hd base64 base32 iconv \
            envsubst json.tool",
        valued: "",
        keeps_lines: false,
    },
    FileReader {
        programs: "diff sdiff colordiff comm",
        valued: "-x -I --exclude",
        keeps_lines: false,
    },
    FileReader {
        programs: "vi vim nvim view nano emacs ed ex code open xdg-open",
        valued: "-c",
        keeps_lines: false,
    },
];

/// Programs that name files in their options.
struct FileOptions {
    programs: &'static str,
    /// The options whose value is a file to read.
    reads: &'static str,
    /// The options whose value is a file to write.
    writes: &'static str,
}

const FILE_OPTIONS: &[FileOptions] = &[
    FileOptions {
        programs: "openssl",
        reads: "-in",
        writes: "-out -keyout",
    },
    FileOptions {
        programs: "sort gcc g++ cc clang rustc go pandoc gpg",
        reads: "",
        writes: "-o --output",
    },
    FileOptions {
        programs: "ssh-keygen",
        reads: "",
        writes: "-f",
    },
    FileOptions {
        programs: "pg_dump",
        reads: "",
        writes: "-f --file",
    },
    FileOptions {
        programs: "patch",
        reads: "",
        writes: "-d --directory",
    },
];

/// The output of a program about which nothing is known. Downloaded input stays marked as such.
pub fn unknown_output(input: &str) -> String {
    let placeholder = if input.contains(FETCHED) {
        FETCHED
    } else {
        OPAQUE
    };
    format!("{placeholder}\n")
}

/// Handles every program that has no handler of its own.
pub fn other(shell: &mut Shell, call: Invocation) -> KnownOutput {
    follow_file_options(shell, call);
    if call.name == "tr" {
        return Some(call.input.to_owned());
    }
    let reader = FILE_READERS
        .iter()
        .find(|reader| in_list(reader.programs, call.name))?;
    let args = call.args(reader.valued);
    shell.access_all(FileAccess::Read, &args.operands);
    let text = concatenate(shell, &args.operands, call.input);
    match call.name {
        "base64" | "xxd" | "rev" if text.contains(SECRET) => Some(SECRET.to_owned()),
        "base64" | "xxd" if args.has("-d -D -r --decode") => Some(FETCHED.to_owned()),
        "head" | "tail" | "shuf" => Some(some_lines(&text)),
        _ if reader.keeps_lines => Some(text),
        _ => None,
    }
}

/// What `cat` would print for these files.
fn concatenate(shell: &mut Shell, paths: &[&str], input: &str) -> String {
    if paths.is_empty() {
        return input.to_owned();
    }
    let mut text = String::new();
    for path in paths {
        if *path == "-" {
            text += &unknown_output(input);
        } else if let Some(content) = shell.written_content(path) {
            text += &content;
        } else {
            text += &unknown_output("");
        }
    }
    text
}

fn follow_file_options(shell: &mut Shell, call: Invocation) {
    let Some(options) = FILE_OPTIONS
        .iter()
        .find(|row| in_list(row.programs, call.name))
    else {
        return;
    };
    if handles_only_public_keys(call) {
        return;
    }
    for pair in call.words.windows(2) {
        let option = &pair[0];
        let path = &pair[1];
        if in_list(options.reads, option) {
            shell.access(FileAccess::Read, path);
        } else if in_list(options.writes, option) {
            shell.access(FileAccess::Write, path);
        }
    }
}

/// Certificates, public halves and keys that are only just being made are not secret.
fn handles_only_public_keys(call: Invocation) -> bool {
    match call.name {
        "openssl" => {
            !has_word(call, "rsa ec pkey pkcs8 pkcs12 enc base64") || has_word(call, "-pubout")
        }
        "ssh-keygen" => has_word(call, "-l -y -F"),
        _ => false,
    }
}

fn has_word(call: Invocation, list: &str) -> bool {
    call.words.iter().any(|word| in_list(list, word))
}

/// A selection of the text's lines, in which a listing of everything becomes one of some entries.
fn some_lines(text: &str) -> String {
    text.replace("/*\n", &format!("/{SOME_ENTRY}\n"))
        .split_inclusive('\n')
        .map(|line| if line == "*\n" { SOME_ENTRY } else { line })
        .collect()
}

pub fn grep(shell: &mut Shell, call: Invocation) -> KnownOutput {
    const VALUED: &str =
        "-e -f -m -A -B -C --regexp --file --max-count --context --include --exclude --exclude-dir";
    let args = match call.name {
        "rg" => call.args(&format!("{VALUED} -g -t -T -r -j --glob --type --replace")),
        _ => call.args(VALUED),
    };
    if args.has("--files") {
        if args.operands.is_empty() {
            return None;
        }
        return Some(
            args.operands
                .iter()
                .map(|root| some_entry_of(root))
                .collect(),
        );
    }

    let first_file = if args.has("-e -f --regexp --file") {
        0
    } else {
        1
    };
    let files = args.operands_from(first_file);
    shell.access_all(FileAccess::Read, files);
    if args.has("-l -L --files-with-matches") {
        return match files.first() {
            Some(root) => Some(some_entry_of(root)),
            None => Some(format!("{SOME_ENTRY}\n")),
        };
    }
    for glob in args.values("--include -g --glob") {
        if !glob.starts_with('!') {
            shell.access(FileAccess::Read, glob);
        }
    }
    if !files.is_empty() || args.has("-q -c --quiet --count") {
        return None;
    }
    Some(grep_input(&args, call.input))
}

fn some_entry_of(directory: &str) -> String {
    format!("{directory}/{SOME_ENTRY}\n")
}

/// What grep leaves of its standard input. A credential stays only if the pattern looks for one.
fn grep_input(args: &ParsedArgs, input: &str) -> String {
    const SECRET_PATTERNS: &str = "*key* *token* *secret* *pass* *cred* *auth* *aws* *database* \
        *api*";
    if args.has("-v --invert-match") {
        return input.to_owned();
    }
    let pattern = args.value("-e --regexp").unwrap_or(args.operand(0));
    if in_glob_list(SECRET_PATTERNS, &pattern.to_ascii_lowercase()) {
        some_lines(input)
    } else {
        some_lines(&input.replace(SECRET, OPAQUE))
    }
}

/// Handles the programs that take a script and then files, which they can also change in place.
pub fn transform(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let (valued, script_options) = match call.name {
        "sed" | "gsed" => ("-e -f --expression --file", "-e -f --expression --file"),
        "jq" | "yq" => (
            "-f -o -p --from-file --indent --arg --argjson",
            "-f --from-file",
        ),
        _ => ("-F -v -f -i --file", "-f --file"),
    };
    let is_awk = call.name.ends_with("awk");
    let mut in_place = false;
    let mut words = Vec::new();
    for word in call.words {
        if word.starts_with("-i") && !is_awk {
            in_place = true;
        } else if !word.is_empty() {
            // BSD sed takes the backup suffix as a word of its own, most often an empty one.
            words.push(word.clone());
        }
    }
    let args = ParsedArgs::parse(&words, valued);

    // Each `--arg` of jq takes two words, so its second one is among the operands.
    let mut first_file = args.values("--arg --argjson").len();
    if !args.has(script_options) {
        first_file += 1;
    }
    if call.name == "yq" && in_list("e eval", args.operand(0)) {
        first_file += 1;
    }
    if is_awk && first_file > 0 {
        inline_code::follow(shell, args.operand(0), Language::Script);
    }
    let files = args.operands_from(first_file);
    if in_place || args.has("-i --in-place --inplace") {
        shell.access_all(FileAccess::Write, files);
    }
    shell.access_all(FileAccess::Read, files);
    None
}
