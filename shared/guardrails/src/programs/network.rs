//! Programs that talk to other machines. Fetching is allowed, and sending content asks a person.

use std::net::Ipv4Addr;

use super::args::ParsedArgs;
use super::{Invocation, KnownOutput, wrappers};
use crate::Concern;
use crate::effect::{FileAccess, FileSystem};
use crate::shell::Shell;
use crate::text::{
    FETCHED, after_last, base_name, before_first, expand_home, in_glob_list, in_list, join,
};

/// Whether a URL, or a host with or without a port, is this machine.
pub fn is_local_host(address: &str) -> bool {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let host_and_port = after_last(authority, '@');
    let host = before_first(host_and_port, ':');
    host_and_port.starts_with("[::1]")
        || address.starts_with("file://")
        || in_glob_list("localhost *.localhost host.docker.internal", host)
        || host
            .parse::<Ipv4Addr>()
            .is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

/// An HTTP request that a program would make.
pub struct HttpRequest<'a> {
    pub urls: &'a [&'a str],
    /// The method, if the command names one.
    pub method: Option<&'a str>,
    pub has_body: bool,
}

/// Records what an HTTP request does, and returns its response.
pub fn follow_request(shell: &mut Shell, request: HttpRequest) -> KnownOutput {
    let method = request.method.unwrap_or_default().to_ascii_uppercase();
    if request.urls.iter().all(|url| is_local_host(url)) {
        // Elasticsearch and CouchDB are databases. Any other local server is taken for the one
        // being built.
        let is_database = request
            .urls
            .iter()
            .any(|url| in_glob_list("*:9200/* *:5984/*", url));
        let deletes_data = is_database && method == "DELETE";
        // A sandbox has a loopback of its own.
        shell.flag_if(deletes_data && !shell.is_in_sandbox(), Concern::DeleteData);
        return None;
    }
    match method.as_str() {
        "DELETE" => shell.flag(Concern::DeleteResources),
        "POST" | "PUT" | "PATCH" => shell.flag(Concern::SendData),
        _ => shell.flag_if(request.has_body, Concern::SendData),
    }
    Some(FETCHED.to_owned())
}

/// The file that a field such as `@file` or `name=@file;type=text/plain` attaches.
fn attached_file(field: &str) -> Option<&str> {
    let attachment = match field.strip_prefix('@') {
        Some(attachment) => attachment,
        None => {
            let (_name, attachment) = field.split_once("=@").or(field.split_once("=<"))?;
            attachment
        }
    };
    Some(before_first(attachment, ';'))
}

/// The name under which a download is saved by default.
fn download_name(url: &str) -> &str {
    base_name(before_first(url, '?'))
}

/// Writes a response to files, and returns what is left for standard output.
fn save_response(shell: &mut Shell, response: KnownOutput, paths: &[String]) -> KnownOutput {
    if paths.is_empty() || paths.iter().any(|path| in_list("- /dev/stdout", path)) {
        return response;
    }
    for path in paths {
        shell.write(path, response.as_deref().unwrap_or_default());
    }
    Some(String::new())
}

/// The options of curl that give a request its body.
const CURL_BODY: &str = "-d -F --data --data-raw --data-binary --data-ascii --data-urlencode \
    --form --form-string --json";
/// The other options of curl that take a value.
const CURL_VALUED: &str = "-X -H -o -T -u -A -e -b -c -w -m -x -D -E -K -r -C --request --header \
    --output --output-dir --upload-file --user --user-agent --referer --cookie --cookie-jar \
    --write-out --max-time --connect-timeout --retry --retry-delay --retry-max-time --proxy \
    --noproxy --cacert --cert --key --resolve --url --proto --unix-socket --dump-header \
    --max-redirs --limit-rate";

pub fn curl(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let args = call.args(&format!("{CURL_BODY} {CURL_VALUED}"));
    let urls = [&args.operands[..], &args.values("--url")].concat();
    let uploads = args.values("-T --upload-file");
    shell.access_all(FileAccess::Read, &uploads);
    shell.access_all(
        FileAccess::Read,
        urls.iter().filter_map(|url| url.strip_prefix("file://")),
    );

    let mut has_body = !uploads.is_empty() || (args.has(CURL_BODY) && !args.has("-G --get"));
    for field in args.values(CURL_BODY) {
        if let Some(path) = attached_file(field) {
            shell.access(FileAccess::Read, &expand_home(path, shell.context.home));
            has_body = true;
        }
    }
    let request = HttpRequest {
        urls: &urls,
        method: args.value("-X --request"),
        has_body,
    };
    let response = follow_request(shell, request);
    save_response(shell, response, &curl_output_paths(&args, &urls))
}

fn curl_output_paths(args: &ParsedArgs, urls: &[&str]) -> Vec<String> {
    let mut names = args.values("-o --output");
    if args.has("-O --remote-name") {
        names.extend(urls.iter().map(|url| download_name(url)));
    }
    match args.value("--output-dir") {
        Some(directory) => names.iter().map(|name| join(directory, name)).collect(),
        None => names.into_iter().map(str::to_owned).collect(),
    }
}

pub fn wget(shell: &mut Shell, call: Invocation) -> KnownOutput {
    const BODY: &str = "--post-data --post-file --body-data --body-file";
    let args = call.args(&format!(
        "{BODY} -O -o -P -T -t -U --output-document --directory-prefix --method --header"
    ));
    shell.access_all(FileAccess::Read, args.values("--post-file --body-file"));
    let request = HttpRequest {
        urls: &args.operands,
        method: args.value("--method"),
        has_body: args.has(BODY),
    };
    let response = follow_request(shell, request);
    let directory = args.value("-P --directory-prefix").unwrap_or(".");
    let paths = match args.value("-O --output-document") {
        Some(path) => vec![path.to_owned()],
        None if args.has("--spider") => Vec::new(),
        None => args
            .operands
            .iter()
            .map(|url| join(directory, download_name(url)))
            .collect(),
    };
    save_response(shell, response, &paths)
}

pub fn httpie(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let args = call.args("-a -o -A --auth --output --session --timeout");
    let mut operands = &args.operands[..];
    let mut method = None;
    if let [first, rest @ ..] = operands
        && in_list(
            "GET HEAD POST PUT PATCH DELETE",
            &first.to_ascii_uppercase(),
        )
    {
        method = Some(*first);
        operands = rest;
    }
    let (url, fields) = operands.split_first()?;
    let mut has_body = !call.input.is_empty();
    for field in fields {
        if let Some((_name, path)) = field.split_once('@') {
            shell.access(FileAccess::Read, path);
        }
        // `name==value` is a query parameter.
        has_body |= field.contains(['=', '@']) && !field.contains("==");
    }
    // `:3000/path` is short for a port on this machine.
    let url = if url.starts_with(':') {
        "localhost"
    } else {
        url
    };
    follow_request(
        shell,
        HttpRequest {
            urls: &[url],
            method,
            has_body,
        },
    )
}

pub fn ssh(shell: &mut Shell, call: Invocation) -> KnownOutput {
    const VALUED: &str = "-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w";
    let args = call.leading_args(VALUED);
    let host = args.operand(0);
    // More options may follow the host.
    let command = ParsedArgs::parse_leading(args.rest_from(1), VALUED)
        .rest
        .join(" ");
    let program = command.split(' ').find(|word| *word != "sudo");
    let input_is_script = command.is_empty() || matches!(program, Some("sh" | "bash"));
    let sends_input = !call.input.is_empty() && !input_is_script;
    shell.flag_if(sends_input && !is_local_host(host), Concern::SendData);

    let cwd = shell.context.home;
    let output = shell.on_file_system(FileSystem::Remote, cwd, |shell| {
        if command.is_empty() {
            wrappers::run_script(shell, call.input, "")
        } else {
            wrappers::run_script(shell, &command, call.input)
        }
    });
    Some(output)
}

/// Handles the programs that connect standard input to a socket, such as `nc`.
pub fn socket(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let args = call.args("-w -q -p -P -i -s -e -c -b");
    let mut address_parts = args.operands.iter().flat_map(|address| address.split(':'));
    if address_parts.any(is_local_host) {
        return None;
    }
    let sends = !call.input.trim().is_empty() || args.has("-e -c -b") || call.name == "socat";
    let only_scans = args.has("-z");
    shell.flag_if(sends && !only_scans, Concern::SendData);
    Some(FETCHED.to_owned())
}

/// Handles `gh api` and `glab api`. Their other subcommands are in the catalog.
pub fn forge(shell: &mut Shell, call: Invocation) -> KnownOutput {
    const FIELDS: &str = "-f -F --field --raw-field --input";
    let args = call.args(&format!(
        "{FIELDS} -X -H -q -R --method --header --jq --repo --body-file"
    ));
    shell.access_all(FileAccess::Read, args.values("--body-file --input"));
    if args.operand(0) != "api" {
        return None;
    }
    let endpoint = args.operand(1);
    let method = args.value("-X --method");
    let mutates = args
        .values(FIELDS)
        .iter()
        .any(|field| field.contains("mutation"));
    let is_graphql_query = endpoint == "graphql" && !mutates;
    let request = HttpRequest {
        urls: &[endpoint],
        method,
        has_body: args.has(FIELDS) && method.is_none() && !is_graphql_query,
    };
    follow_request(shell, request)
}
