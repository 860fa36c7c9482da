//! Commands that run inside containers, and copies in and out. Deletions are in the catalog.

use super::args::ParsedArgs;
use super::{Invocation, KnownOutput, files};
use crate::Concern;
use crate::effect::{ContainerMount, FileAccess, FileSystem};
use crate::shell::Shell;
use crate::text::{OPAQUE, SOME_ENTRY, in_list, join};

/// Docker's options that take a value, before the subcommand.
const GLOBAL_VALUED: &str =
    "-H -c -f -p --host --context --file --project-name --project-directory --profile --env-file";
/// The options of `docker run` and `docker exec` that take a value.
const RUN_VALUED: &str = "-e -v -w -u -p -l -m -h --env --env-file --volume --volumes-from --mount \
    --workdir --user --publish --name --network --net --entrypoint --platform --label --memory \
    --cpus --gpus --restart --hostname --add-host --cap-add --cap-drop --device --shm-size --tmpfs \
    --pull --security-opt --ulimit --index";

/// How many mounts are followed. Each path in the container is compared with each of them.
const MAX_MOUNTS: usize = 64;

pub fn docker(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let mut args = call.leading_args(GLOBAL_VALUED);
    let is_compose = call.name.ends_with("compose") || args.operand(0) == "compose";
    if in_list("compose container", args.operand(0)) {
        args = ParsedArgs::parse_leading(args.rest_from(1), GLOBAL_VALUED);
    }
    let inner = ParsedArgs::parse_leading(args.rest_from(1), RUN_VALUED);
    match args.operand(0) {
        "rm" | "rmi" => {
            // One named container is routine. A list from `docker ps` takes other people's too.
            shell.flag_if(
                inner.operands.contains(&SOME_ENTRY),
                Concern::DeleteResources,
            );
            None
        }
        "ps" | "images" | "ls" => {
            let has_filter = ParsedArgs::parse(args.rest_from(1), "").has("-f --filter");
            let listing = if is_compose || has_filter {
                OPAQUE
            } else {
                SOME_ENTRY
            };
            Some(listing.to_owned())
        }
        "cp" => {
            copy(shell, &inner);
            None
        }
        "run" if !is_compose => {
            let file_system = FileSystem::Disposable(mounts(shell, &inner).into());
            let cwd = inner.value("-w --workdir").unwrap_or("/");
            let command = container_command(&inner);
            Some(shell.on_file_system(file_system, cwd, |shell| shell.run(&command, call.input)))
        }
        "exec" | "run" => {
            let cwd = shell.context.workspace;
            let command = container_command(&inner);
            Some(shell.on_file_system(FileSystem::Container, cwd, |shell| {
                shell.run(&command, call.input)
            }))
        }
        _ => None,
    }
}

/// The command of `docker run` or `docker exec`, whose first operand is the image or the container.
fn container_command(args: &ParsedArgs) -> Vec<String> {
    let mut command = Vec::new();
    if let Some(entrypoint) = args.value("--entrypoint") {
        command.push(entrypoint.to_owned());
    }
    command.extend_from_slice(args.rest_from(1));
    command
}

fn mounts(shell: &Shell, args: &ParsedArgs) -> Vec<ContainerMount> {
    let volumes = args
        .values("-v --volume")
        .into_iter()
        .filter_map(parse_volume);
    let mounts = args.values("--mount").into_iter().filter_map(parse_mount);
    let mut found = Vec::new();
    for (source, target) in volumes.chain(mounts).take(MAX_MOUNTS) {
        // A bare name is a volume, which lies outside the workspace.
        let directory = if source.starts_with('.') {
            &shell.scope.cwd
        } else {
            "/var/lib/docker/volumes"
        };
        found.push(ContainerMount {
            container_path: target.to_owned(),
            local_path: join(directory, source),
        });
    }
    found
}

/// The source and the target of `source:target:options`.
fn parse_volume(volume: &str) -> Option<(&str, &str)> {
    let mut fields = volume.split(':');
    Some((fields.next()?, fields.next()?))
}

/// The source and the target of `type=bind,source=…,target=…`.
fn parse_mount(mount: &str) -> Option<(&str, &str)> {
    let source = mount_field(mount, "source src")?;
    let target = mount_field(mount, "target dst destination")?;
    Some((source, target))
}

fn mount_field<'a>(mount: &'a str, keys: &str) -> Option<&'a str> {
    for field in mount.split(',') {
        if let Some((key, value)) = field.split_once('=')
            && in_list(keys, key)
        {
            return Some(value);
        }
    }
    None
}

/// Follows a copy into a container, whose path has a colon, or out of one.
fn copy(shell: &mut Shell, args: &ParsedArgs) {
    let source = args.operand(0);
    let destination = args.operand(1);
    if destination.contains(':') {
        shell.access(FileAccess::Read, source);
    } else {
        files::copy_to(shell, &[source], destination);
    }
}

pub fn kubectl(shell: &mut Shell, call: Invocation) -> KnownOutput {
    let args =
        call.args("-n -c -o -l --namespace --container --context --kubeconfig --output --selector");
    match args.operand(0) {
        "exec" => {
            let words = args.operands_from(args.separator.unwrap_or(2));
            let command: Vec<_> = words.iter().copied().map(str::to_owned).collect();
            let cwd = shell.context.home;
            return Some(shell.on_file_system(FileSystem::Remote, cwd, |shell| {
                shell.run(&command, call.input)
            }));
        }
        "cp" => {
            shell.flag_if(args.operand(2).contains(':'), Concern::SendData);
            let paths = [args.operand(1).to_owned(), args.operand(2).to_owned()];
            copy(shell, &ParsedArgs::parse(&paths, ""));
        }
        "get" => {
            let mut kinds = args.operand(1).split([',', '/']);
            let gets_secrets = kinds.any(|kind| in_list("secret secrets", kind));
            let shows_values = args.value("-o --output").is_some_and(|format| {
                !in_list("name wide", format) && !format.contains("metadata")
            });
            shell.flag_if(gets_secrets && shows_values, Concern::PrintCredentials);
        }
        _ => {}
    }
    None
}
