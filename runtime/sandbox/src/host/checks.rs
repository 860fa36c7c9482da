//! Finds out whether a host can start a sandbox. A trial start decides, and the other checks only
//! explain its failure.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::Path;

use super::launch;
use crate::stage::sys;
use crate::{CommandExit, Error, HostCheck, SandboxSpec};

/// The major and minor version of the first kernel that counts the process limit for each user
/// namespace separately.
const OLDEST_KERNEL: (u32, u32) = (5, 14);

pub(crate) fn checks() -> Vec<HostCheck> {
    const NAME: &str = "trial start";
    let trial = trial_start();
    let mut checks = vec![kernel(), user_namespaces(&trial), landlock(), seccomp()];
    let others_passed = checks.iter().all(|check| check.ok);
    checks.push(match trial {
        Ok(()) => HostCheck::passed(NAME, "a sandbox started and ran a command"),
        Err(cause) if others_passed => HostCheck::failed(
            NAME,
            cause,
            "look in the kernel log (`dmesg`) for a security module that denies namespaces or \
             mounts",
        ),
        Err(cause) => HostCheck::failed(NAME, cause, "fix the failures above"),
    });
    checks
}

/// Starts a sandbox, and returns the cause if that fails.
fn trial_start() -> Result<(), String> {
    match run_empty_command() {
        Ok(CommandExit::Exited(0)) => Ok(()),
        Ok(ending) => Err(format!("/bin/sh ended with status {}", ending.code())),
        Err(Error::Unavailable(cause)) => Err(cause),
        Err(error) => Err(error.to_string()),
    }
}

fn run_empty_command() -> Result<CommandExit, Error> {
    let (host_socket, init_socket) = UnixStream::pair().map_err(Error::Lost)?;
    let spec = SandboxSpec::new(["/bin/sh", "-c", ":"]);
    let (launcher, _endpoints) = launch(&spec, &host_socket, init_socket)?;
    let outcome = launcher.wait(|_answer| {})?;
    Ok(outcome.ending)
}

fn kernel() -> HostCheck {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    if kernel_version(&release) >= OLDEST_KERNEL {
        return HostCheck::passed("kernel", format!("linux {release}"));
    }
    let (major, minor) = OLDEST_KERNEL;
    HostCheck::failed(
        "kernel",
        format!("linux {release} is too old"),
        format!("use linux {major}.{minor} or later"),
    )
}

/// The major and minor version in a release such as `6.1.0-18-amd64`.
fn kernel_version(release: &str) -> (u32, u32) {
    let mut numbers = release
        .split(|c: char| !c.is_ascii_digit())
        .map(|number| number.parse().unwrap_or(0));
    let major = numbers.next().unwrap_or(0);
    let minor = numbers.next().unwrap_or(0);
    (major, minor)
}

fn sysctl_is(setting: &str, value: &str) -> bool {
    let path = Path::new("/proc/sys").join(setting);
    fs::read_to_string(path).is_ok_and(|text| text.trim() == value)
}

fn runs_in_container() -> bool {
    Path::new("/.dockerenv").exists()
        || Path::new("/run/.containerenv").exists()
        || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
}

fn user_namespaces(trial: &Result<(), String>) -> HostCheck {
    const NAME: &str = "user namespaces";
    if trial.is_ok() {
        HostCheck::passed(NAME, "available")
    } else if sysctl_is("user/max_user_namespaces", "0") {
        HostCheck::failed(
            NAME,
            "switched off",
            "sudo sysctl -w user.max_user_namespaces=15000",
        )
    } else if sysctl_is("kernel/unprivileged_userns_clone", "0") {
        HostCheck::failed(
            NAME,
            "allowed to root only",
            "sudo sysctl -w kernel.unprivileged_userns_clone=1",
        )
    } else if runs_in_container() {
        HostCheck::failed(
            NAME,
            "this is a container, and containers forbid nested sandboxes by default",
            "run paddock on the host, or start the container with `--security-opt \
             seccomp=unconfined --security-opt apparmor=unconfined --security-opt \
             systempaths=unconfined`",
        )
    } else if sysctl_is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        HostCheck::failed(
            NAME,
            "apparmor allows them only to programs with a profile",
            apparmor_fix(),
        )
    } else {
        HostCheck::passed(NAME, "no known setting forbids them")
    }
}

fn apparmor_fix() -> String {
    let executable = std::env::current_exe().unwrap_or_else(|_| "/usr/local/bin/paddock".into());
    format!(
        "sudo tee /etc/apparmor.d/paddock <<'END'\n\
         abi <abi/4.0>,\n\
         profile paddock \"{}\" flags=(unconfined) {{\n  userns,\n}}\n\
         END\n\
         sudo apparmor_parser -r /etc/apparmor.d/paddock",
        executable.display()
    )
}

fn landlock() -> HostCheck {
    match sys::landlock_version() {
        Ok(version) => HostCheck::passed("landlock", format!("version {version}")),
        Err(error) => HostCheck::failed(
            "landlock",
            format!("not available: {error}"),
            "use a kernel built with CONFIG_SECURITY_LANDLOCK, and add `landlock` to its `lsm=` \
             boot parameter",
        ),
    }
}

fn seccomp() -> HostCheck {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    if status.contains("Seccomp_filters:") {
        HostCheck::passed("seccomp", "filters are available")
    } else {
        HostCheck::failed(
            "seccomp",
            "filters are not available",
            "use a kernel built with CONFIG_SECCOMP_FILTER",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernel_versions_compare_as_numbers() {
        assert_eq!(kernel_version("6.1.0-18-amd64"), (6, 1));
        assert!(kernel_version("5.9.16") < OLDEST_KERNEL);
        assert!(kernel_version("5.14.0.el9") >= OLDEST_KERNEL);
    }
}
