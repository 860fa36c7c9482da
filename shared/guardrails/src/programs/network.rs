//! Programs that talk to other machines. Fetching passes, and sending content asks.

use std::net::Ipv4Addr;

use super::args::Args;
use super::{Invocation, Output, files, wrappers};
use crate::Concern;
use crate::effect::{Access, Site};
use crate::shell::Shell;
use crate::text::{FETCHED, SECRET, base_name, expand_home, join, listed, listed_glob};

/// Whether a URL, or a host with or without a port, is this machine.
pub fn is_local_host(address: &str) -> bool {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let host_and_port = authority.rsplit('@').next().unwrap_or_default();
    let host = host_and_port.split(':').next().unwrap_or_default();
    host_and_port.starts_with("[::1]")
        || address.starts_with("file://")
        || listed_glob("localhost *.localhost host.docker.internal", host)
        || host
            .parse::<Ipv4Addr>()
            .is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

/// Notes what an HTTP request does, and returns its answer.
pub fn request(shell: &mut Shell, urls: &[&str], method: Option<&str>, has_body: bool) -> Output {
    let method = method.unwrap_or_default().to_ascii_uppercase();
    if urls.iter().all(|url| is_local_host(url)) {
        // Elasticsearch and CouchDB are databases. Any other local server is taken for the one being built.
        let database = urls.iter().any(|url| listed_glob("*:9200/* *:5984/*", url));
        shell.hold_if(database && method == "DELETE", Concern::DeleteData);
        return None;
    }
    match method.as_str() {
        "DELETE" => shell.hold(Concern::DeleteResources),
        "POST" | "PUT" | "PATCH" => shell.hold(Concern::SendData),
        _ => shell.hold_if(has_body, Concern::SendData),
    }
    Some(FETCHED.to_owned())
}

/// Reads the file of a field such as `@file` or `name=@file;type=text/plain`.
fn read_attached(shell: &mut Shell, field: &str) -> bool {
    let attached = field
        .strip_prefix('@')
        .or_else(|| Some(field.split_once("=@").or(field.split_once("=<"))?.1));
    let path = attached.and_then(|rest| rest.split(';').next());
    shell.touch_all(
        Access::Read,
        path.map(|path| expand_home(path, shell.context.home)),
    );
    path.is_some()
}

fn remote_name(url: &str) -> &str {
    base_name(url.split('?').next().unwrap_or(url))
}

fn save(shell: &mut Shell, answer: Output, paths: &[String]) -> Output {
    if paths.is_empty() || paths.iter().any(|path| listed("- /dev/stdout", path)) {
        return answer;
    }
    for path in paths {
        shell.write(path, answer.as_deref().unwrap_or_default());
    }
    Some(String::new())
}

pub fn curl(shell: &mut Shell, call: Invocation) -> Output {
    const BODY: &str = "-d -F --data --data-raw --data-binary --data-ascii --data-urlencode --form --form-string --json";
    const OTHER: &str = "-X -H -o -T -u -A -e -b -c -w -m -x -D -E -K -r -C --request --header --output --output-dir \
        --upload-file --user --user-agent --referer --cookie --cookie-jar --write-out --max-time --connect-timeout \
        --retry --retry-delay --retry-max-time --proxy --noproxy --cacert --cert --key --resolve --url --proto \
        --unix-socket --dump-header --max-redirs --limit-rate";
    let args = call.args(&format!("{BODY} {OTHER}"));
    let urls = [&args.operands[..], &args.values("--url")].concat();
    let uploads = args.values("-T --upload-file");
    shell.touch_all(
        Access::Read,
        uploads
            .iter()
            .copied()
            .chain(urls.iter().filter_map(|url| url.strip_prefix("file://"))),
    );
    let attachments = args
        .values(BODY)
        .iter()
        .filter(|field| read_attached(shell, field))
        .count();
    let has_body =
        !uploads.is_empty() || attachments > 0 || (args.has(BODY) && !args.has("-G --get"));
    let answer = request(shell, &urls, args.value("-X --request"), has_body);
    let mut names = args.values("-o --output");
    names.extend(
        urls.iter()
            .filter(|_| args.has("-O --remote-name"))
            .map(|url| remote_name(url)),
    );
    let directory = args.value("--output-dir");
    let paths: Vec<_> = names
        .iter()
        .map(|name| directory.map_or((*name).to_owned(), |directory| join(directory, name)))
        .collect();
    save(shell, answer, &paths)
}

pub fn wget(shell: &mut Shell, call: Invocation) -> Output {
    const BODY: &str = "--post-data --post-file --body-data --body-file";
    let args = call.args(&format!(
        "{BODY} -O -o -P -T -t -U --output-document --directory-prefix --method --header"
    ));
    shell.touch_all(Access::Read, args.values("--post-file --body-file"));
    let answer = request(
        shell,
        &args.operands,
        args.value("--method"),
        args.has(BODY),
    );
    let directory = args.value("-P --directory-prefix").unwrap_or(".");
    let paths = match args.value("-O --output-document") {
        Some(path) => vec![path.to_owned()],
        None if args.has("--spider") => Vec::new(),
        None => args
            .operands
            .iter()
            .map(|url| join(directory, remote_name(url)))
            .collect(),
    };
    save(shell, answer, &paths)
}

pub fn httpie(shell: &mut Shell, call: Invocation) -> Output {
    let args = call.args("-a -o -A --auth --output --session --timeout");
    let method = Some(args.operand(0))
        .filter(|word| listed("GET HEAD POST PUT PATCH DELETE", &word.to_ascii_uppercase()));
    let (url, fields) = args
        .operands_from(usize::from(method.is_some()))
        .split_first()?;
    shell.touch_all(
        Access::Read,
        fields
            .iter()
            .filter_map(|field| Some(field.split_once('@')?.1)),
    );
    let has_body = !call.input.is_empty()
        || fields
            .iter()
            .any(|field| field.contains(['=', '@']) && !field.contains("=="));
    request(
        shell,
        &[if url.starts_with(':') {
            "localhost"
        } else {
            url
        }],
        method,
        has_body,
    )
}

pub fn ssh(shell: &mut Shell, call: Invocation) -> Output {
    const VALUED: &str = "-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w";
    let args = call.leading(VALUED);
    let command = Args::parse(args.rest_from(1), VALUED, true).rest.join(" ");
    let runs_input = command.is_empty()
        || listed(
            "sh bash",
            command
                .split(' ')
                .find(|word| *word != "sudo")
                .unwrap_or_default(),
        );
    shell.hold_if(
        !call.input.is_empty() && !runs_input && !is_local_host(args.operand(0)),
        Concern::SendData,
    );
    let (text, input) = if command.is_empty() {
        (call.input, "")
    } else {
        (command.as_str(), call.input)
    };
    Some(shell.at(Site::Remote, shell.context.home, |shell| {
        wrappers::script(shell, text, input)
    }))
}

/// Whether an operand is `host:path` or a bucket's URL.
fn is_remote(operand: &str) -> bool {
    operand
        .split_once(':')
        .is_some_and(|(host, _)| !host.contains('/'))
}

/// Copies between any two of this machine and another. A mirror deletes what the source lacks.
fn transfer(shell: &mut Shell, operands: &[&str], mirrors: bool) {
    let [sources @ .., destination] = operands else {
        return;
    };
    shell.touch_all(
        Access::Read,
        sources.iter().filter(|source| !is_remote(source)),
    );
    if is_remote(destination) {
        shell.hold_if(!sources.is_empty(), Concern::SendData);
    } else {
        if mirrors {
            shell.touch(Access::DeleteTree, &format!("{destination}/*"));
        }
        files::place(shell, sources, destination);
    }
}

pub fn copy(shell: &mut Shell, call: Invocation) -> Output {
    let rsync = call.name == "rsync";
    let args = call.args(if rsync {
        "-e -f --rsh --exclude --include --filter --exclude-from --files-from --port --chmod --bwlimit"
    } else {
        "-P -i -o -F -J -l -c -S"
    });
    if call.rehearses() || (rsync && args.has("-n --list-only")) {
        return None;
    }
    // Without a slash after the source, rsync mirrors into a directory of that name, and leaves the rest.
    let whole = args.operand(0).ends_with(['/', '.']);
    transfer(
        shell,
        &args.operands,
        whole && call.words.iter().any(|word| word.starts_with("--del")),
    );
    if args.has("--remove-source-files") {
        shell.touch_all(Access::Move, args.operands.iter().rev().skip(1));
    }
    None
}

pub fn socket(shell: &mut Shell, call: Invocation) -> Output {
    let args = call.args("-w -q -p -P -i -s -e -c -b");
    let local = args
        .operands
        .iter()
        .any(|address| address.split(':').any(is_local_host));
    let sends = !call.input.trim().is_empty() || args.has("-e -c -b") || call.name == "socat";
    shell.hold_if(sends && !local && !args.has("-z"), Concern::SendData);
    Some(FETCHED.to_owned()).filter(|_| !local)
}

/// Clients of object stores. Their other subcommands are in the catalog.
pub fn storage(shell: &mut Shell, call: Invocation) -> Output {
    let args = call.args(
        "-h -o -x --profile --region --endpoint-url --exclude --include --acl --storage-class --content-type \
         --cache-control --sse --project --config --transfers --output",
    );
    if args.operand(1) == "get-login-password" {
        return Some(SECRET.to_owned());
    }
    let verb = usize::from(listed("s3 storage", args.operand(0)));
    if !call.rehearses()
        && listed(
            "cp mv sync rsync copy copyto move put get mirror",
            args.operand(verb),
        )
    {
        let operands = args.operands_from(verb + 1);
        let moves_remote = listed("mv move", args.operand(verb))
            && operands.first().is_some_and(|source| is_remote(source));
        shell.hold_if(moves_remote, Concern::DeleteResources);
        transfer(shell, operands, args.has("--delete -d"));
    }
    None
}

/// `gh api` and `glab api`. Their other subcommands are in the catalog.
pub fn forge(shell: &mut Shell, call: Invocation) -> Output {
    const FIELDS: &str = "-f -F --field --raw-field --input";
    let args = call.args(&format!(
        "{FIELDS} -X -H -q -R --method --header --jq --repo --body-file"
    ));
    shell.touch_all(Access::Read, args.values("--body-file --input"));
    if args.operand(0) != "api" {
        return None;
    }
    let method = args.value("-X --method");
    let queries = args.operand(1) == "graphql"
        && !args
            .values(FIELDS)
            .iter()
            .any(|field| field.contains("mutation"));
    request(
        shell,
        &[args.operand(1)],
        method,
        args.has(FIELDS) && method.is_none() && !queries,
    )
}
