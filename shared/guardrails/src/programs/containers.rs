//! Commands that run inside containers, and copies in and out. Deletions are in the catalog.

use super::args::Args;
use super::{Invocation, Output, files};
use crate::Concern;
use crate::effect::{Access, Site};
use crate::shell::Shell;
use crate::text::{ENTRY, OPAQUE, join, listed};

const GLOBAL: &str =
    "-H -c -f -p --host --context --file --project-name --project-directory --profile --env-file";
const RUN: &str = "-e -v -w -u -p -l -m -h --env --env-file --volume --volumes-from --mount --workdir \
    --user --publish --name \
    --network --net --entrypoint --platform --label --memory --cpus --gpus --restart --hostname --add-host --cap-add \
    --cap-drop --device --shm-size --tmpfs --pull --security-opt --ulimit --index";

/// Each path in the container is compared with each mount, so only so many are followed.
const MOUNTS: usize = 64;

pub fn docker(shell: &mut Shell, call: Invocation) -> Output {
    let mut args = call.leading(GLOBAL);
    let compose = call.name.ends_with("compose") || args.operand(0) == "compose";
    if listed("compose container", args.operand(0)) {
        args = Args::parse(args.rest_from(1), GLOBAL, true);
    }
    let inner = Args::parse(args.rest_from(1), RUN, true);
    match args.operand(0) {
        // One named container is routine. A list from `docker ps` takes other people's too.
        "rm" | "rmi" => shell.hold_if(inner.operands.contains(&ENTRY), Concern::DeleteResources),
        "ps" | "images" | "ls" => {
            let filtered = compose || Args::parse(args.rest_from(1), "", false).has("-f --filter");
            return Some(if filtered { OPAQUE } else { ENTRY }.to_owned());
        }
        "cp" => copy(shell, &inner),
        verb @ ("exec" | "run") => {
            let entrypoint = inner.value("--entrypoint").map(str::to_owned);
            let command: Vec<_> = entrypoint
                .into_iter()
                .chain(inner.rest_from(1).iter().cloned())
                .collect();
            let directory = inner.value("-w --workdir");
            let (site, cwd) = if verb == "run" && !compose {
                (
                    Site::Disposable(mounts(shell, &inner).into()),
                    directory.unwrap_or("/"),
                )
            } else {
                (Site::Container, shell.context.workspace)
            };
            return Some(shell.at(site, cwd, |shell| shell.run(&command, call.input)));
        }
        _ => {}
    }
    None
}

fn mounts(shell: &Shell, args: &Args) -> Vec<(String, String)> {
    let field = |mount: &str, keys: &str| {
        mount
            .split(',')
            .filter_map(|pair| pair.split_once('='))
            .find(|(key, _)| listed(keys, key))
            .map(|(_, value)| value.to_owned())
    };
    let long = args
        .values("--mount")
        .into_iter()
        .filter_map(|mount| field(mount, "source src").zip(field(mount, "target dst destination")));
    let short = args.values("-v --volume").into_iter().filter_map(|volume| {
        let mut fields = volume.split(':').map(str::to_owned);
        fields.next().zip(fields.next())
    });
    // A bare name is a volume, which lies outside the workspace.
    let local = |source: &str| {
        join(
            if source.starts_with('.') {
                &shell.scope.cwd
            } else {
                "/var/lib/docker/volumes"
            },
            source,
        )
    };
    short
        .chain(long)
        .take(MOUNTS)
        .map(|(source, inner)| (inner, local(&source)))
        .collect()
}

fn copy(shell: &mut Shell, args: &Args) {
    let source = args.operand(0);
    let destination = args.operand(1);
    if destination.contains(':') {
        shell.touch(Access::Read, source);
    } else {
        files::place(shell, &[source], destination);
    }
}

pub fn kubectl(shell: &mut Shell, call: Invocation) -> Output {
    let args =
        call.args("-n -c -o -l --namespace --container --context --kubeconfig --output --selector");
    match args.operand(0) {
        "exec" => {
            let command: Vec<_> = args
                .operands_from(args.separator.unwrap_or(2))
                .iter()
                .map(|word| (*word).to_owned())
                .collect();
            return Some(shell.at(Site::Remote, shell.context.home, |shell| {
                shell.run(&command, call.input)
            }));
        }
        "cp" => {
            shell.hold_if(args.operand(2).contains(':'), Concern::SendData);
            copy(
                shell,
                &Args::parse(
                    &[args.operand(1).to_owned(), args.operand(2).to_owned()],
                    "",
                    false,
                ),
            );
        }
        "get" => {
            let secrets = args
                .operand(1)
                .split([',', '/'])
                .any(|kind| listed("secret secrets", kind));
            let values = args
                .value("-o --output")
                .is_some_and(|format| !listed("name wide", format) && !format.contains("metadata"));
            shell.hold_if(secrets && values, Concern::PrintCredentials);
        }
        _ => {}
    }
    None
}
