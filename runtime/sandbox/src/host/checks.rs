//! Finds out why a host cannot sandbox. The trial start decides; the settings only explain it.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::Path;

use super::launch;
use crate::stage::sys;
use crate::{Check, Ending, Error, Spec};

/// The first to count the process limit for each user namespace apart.
const OLDEST_KERNEL: (u32, u32) = (5, 14);

pub(crate) fn checks() -> Vec<Check> {
    let trial = trial();
    let mut checks = vec![
        kernel(),
        user_namespaces(trial.is_ok()),
        landlock(),
        seccomp(),
    ];
    checks.push(match trial {
        Ok(()) => Check::passed("trial start", "a sandbox started and ran a command"),
        Err(cause) if checks.iter().all(|check| check.ok) => Check::failed(
            "trial start",
            cause,
            "look in the kernel log (`dmesg`) for a security module that denies namespaces or mounts",
        ),
        Err(cause) => Check::failed("trial start", cause, "fix the failures above"),
    });
    checks
}

fn trial() -> Result<(), String> {
    let run = || {
        let (ours, theirs) = UnixStream::pair().map_err(Error::Lost)?;
        let (running, _ends) = launch(&Spec::new(["/bin/sh", "-c", ":"]), &ours, theirs)?;
        running.wait(drop)
    };
    match run().map(|outcome| outcome.ending) {
        Ok(Ending::Exited(0)) => Ok(()),
        Ok(ending) => Err(format!("/bin/sh ended with status {}", ending.code())),
        Err(Error::Unavailable(cause)) => Err(cause),
        Err(error) => Err(error.to_string()),
    }
}

fn kernel() -> Check {
    let release = rustix::system::uname()
        .release()
        .to_string_lossy()
        .into_owned();
    let mut numbers = release
        .split(|c: char| !c.is_ascii_digit())
        .map(|number| number.parse().unwrap_or(0));
    if (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)) >= OLDEST_KERNEL {
        return Check::passed("kernel", format!("linux {release}"));
    }
    let (major, minor) = OLDEST_KERNEL;
    Check::failed(
        "kernel",
        format!("linux {release} is too old"),
        format!("use linux {major}.{minor} or later"),
    )
}

fn user_namespaces(trial_passed: bool) -> Check {
    const NAME: &str = "user namespaces";
    let is = |setting: &str, value: &str| {
        fs::read_to_string(Path::new("/proc/sys").join(setting))
            .is_ok_and(|text| text.trim() == value)
    };
    if trial_passed {
        Check::passed(NAME, "available")
    } else if is("user/max_user_namespaces", "0") {
        Check::failed(
            NAME,
            "switched off",
            "sudo sysctl -w user.max_user_namespaces=15000",
        )
    } else if is("kernel/unprivileged_userns_clone", "0") {
        Check::failed(
            NAME,
            "allowed to root only",
            "sudo sysctl -w kernel.unprivileged_userns_clone=1",
        )
    } else if ["/.dockerenv", "/run/.containerenv"]
        .iter()
        .any(|marker| Path::new(marker).exists())
        || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
    {
        Check::failed(
            NAME,
            "this is a container, and containers forbid nested sandboxes by default",
            "run paddock on the host, or start the container with `--security-opt seccomp=unconfined \
             --security-opt apparmor=unconfined --security-opt systempaths=unconfined`",
        )
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        Check::failed(
            NAME,
            "apparmor allows them only to programs with a profile",
            apparmor_fix(),
        )
    } else {
        Check::passed(NAME, "no known setting forbids them")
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

fn landlock() -> Check {
    match sys::landlock_version() {
        Ok(version) => Check::passed("landlock", format!("version {version}")),
        Err(error) => Check::failed(
            "landlock",
            format!("not available: {error}"),
            "use a kernel built with CONFIG_SECURITY_LANDLOCK, and add `landlock` to its `lsm=` boot parameter",
        ),
    }
}

fn seccomp() -> Check {
    if fs::read_to_string("/proc/self/status")
        .is_ok_and(|status| status.contains("Seccomp_filters:"))
    {
        Check::passed("seccomp", "filters are available")
    } else {
        Check::failed(
            "seccomp",
            "filters are not available",
            "use a kernel built with CONFIG_SECCOMP_FILTER",
        )
    }
}
