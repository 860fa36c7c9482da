//! Spots two requests that are valid, but will not do what the person expects.

use std::path::Path;

use paddock_api::secrets::Route;
use paddock_sandbox::SandboxSpec;

const INTERPRETERS: [&str; 8] = [
    "sh", "bash", "zsh", "python", "python3", "node", "ruby", "perl",
];

/// Warns of a command such as `python review.py`. Only the program comes from the host, so the
/// script would be the reviewed commit's.
pub fn script_on_host(spec: &SandboxSpec) -> Option<String> {
    let program = Path::new(spec.command.first()?).file_name()?.to_str()?;
    let script = Path::new(spec.command.get(1)?);
    if !INTERPRETERS.contains(&program) || !script.is_file() || is_mounted(script, spec) {
        return None;
    }
    Some(format!(
        "{program} looks for `{}` in the sandbox, where it is missing or is the reviewed commit's; \
         to run your own copy, make it executable and give it as the command",
        script.display()
    ))
}

fn is_mounted(path: &Path, spec: &SandboxSpec) -> bool {
    let mut mounts = spec.mounts_ro.iter().flat_map(std::path::absolute);
    path.is_absolute() && mounts.any(|mount| path.starts_with(mount))
}

/// Warns of egress to this host's loopback. Inside a sandbox, loopback is the sandbox's own, and
/// clients send nothing for it to a proxy.
pub fn loopback_egress(egress: &[String]) -> Option<String> {
    for entry in egress {
        for route in Route::for_egress(entry).unwrap_or_default() {
            if ["localhost", "127.0.0.1"].contains(&route.host_name()) {
                let host = route.host;
                return Some(format!(
                    "in the sandbox, this host's {host} is at $PADDOCK_GATEWAY/{host}"
                ));
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_noted_unless_it_is_mounted() {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
        assert_eq!(script_on_host(&SandboxSpec::new(["cat", script])), None);

        let mut spec = SandboxSpec::new(["/bin/sh", script]);
        assert!(script_on_host(&spec).unwrap().starts_with("sh looks for"));
        spec.mounts_ro.push(env!("CARGO_MANIFEST_DIR").into());
        assert_eq!(script_on_host(&spec), None);
    }

    #[test]
    fn only_loopback_egress_is_noted() {
        assert_eq!(loopback_egress(&["npm".into()]), None);
        let note = loopback_egress(&["npm".into(), "http://localhost:81".into()]);
        assert!(note.unwrap().ends_with("$PADDOCK_GATEWAY/localhost:81"));
    }
}
