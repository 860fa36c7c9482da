//! Takes privileges away: most of init's, and all of every process that init starts.

use std::io;
use std::path::Path;
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Gid, Resource, Rlimit, Uid, getrlimit, setrlimit};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::seccomp::SeccompFilters;
use super::{InitContext, priority, rootfs, sys};
use crate::plan::SandboxUser;
use crate::wire::InitError;
use crate::{ResourceLimits, inside};

/// Makes init the command's user, and leaves it two capabilities.
///
/// It needs one to make the state directory read-only, and one to read the memory use of a process
/// that hides it. Having them also puts init out of the command's reach, since no process may
/// inspect or renice one with more capabilities.
pub(super) fn demote_init(user: SandboxUser) -> io::Result<()> {
    // Every child inherits this: if the host runs short of memory, the sandbox is killed first.
    std::fs::write("/proc/self/oom_score_adj", "1000")?;

    clear_bounding_set()?;
    if user.demoted {
        let uid = Uid::from_raw(user.uid);
        let gid = Gid::from_raw(user.gid);
        thread::set_keep_capabilities(true)?;
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(gid, gid, gid)?;
        thread::set_thread_res_uid(uid, uid, uid)?;
    }
    keep_only(CapabilitySet::SYS_ADMIN | CapabilitySet::SYS_PTRACE)?;
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    Ok(())
}

/// Empties the capability bounding set, so that no exec can gain a capability.
fn clear_bounding_set() -> io::Result<()> {
    for bit in 0..u64::BITS {
        let capability = CapabilitySet::from_bits_retain(1 << bit);
        match thread::remove_capability_from_bounding_set(capability) {
            // This is past the last capability that the kernel knows.
            Err(Errno::INVAL) if bit > 0 => break,
            result => result?,
        }
    }
    Ok(())
}

fn keep_only(kept: CapabilitySet) -> io::Result<()> {
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    Ok(thread::set_capabilities(None, sets)?)
}

/// The restrictions on every child of init.
pub(super) struct Confinement {
    /// The Landlock rules. A container has none: its own mounts and limit on processes apply.
    landlock: Option<RulesetCreated>,
    seccomp: SeccompFilters,
    limits: ResourceLimits,
}

impl Confinement {
    /// Prepares the restrictions of a local sandbox. Call it before anything untrusted runs, while
    /// every path is still what init put there.
    pub(super) fn new(limits: ResourceLimits) -> Result<Self, InitError> {
        Ok(Self {
            landlock: Some(landlock_rules().context("setting up landlock")?),
            ..Self::in_container(limits)?
        })
    }

    /// Prepares the restrictions that still apply when a container provides the isolation.
    pub(super) fn in_container(limits: ResourceLimits) -> Result<Self, InitError> {
        Ok(Self {
            landlock: None,
            seccomp: SeccompFilters::compile().context("setting up seccomp")?,
            limits,
        })
    }

    /// Arranges that `command` either runs confined, in a session of its own, or does not run.
    pub(super) fn apply_to(&self, command: &mut Command) -> io::Result<()> {
        let confinement = self.try_clone()?;
        sys::before_exec(command, move || confinement.confine_this_process());
        Ok(())
    }

    fn try_clone(&self) -> io::Result<Self> {
        let landlock = match &self.landlock {
            Some(ruleset) => Some(ruleset.try_clone()?),
            None => None,
        };
        Ok(Self {
            landlock,
            seccomp: self.seccomp.clone(),
            limits: self.limits,
        })
    }

    /// Runs in the child, between fork and exec.
    fn confine_this_process(&self) -> io::Result<()> {
        rustix::process::setsid()?;
        lower_limit(Resource::Nofile, self.limits.open_files)?;
        // At 0 the kernel would still pipe a core dump to the host's crash handler. At 1 it does
        // not.
        lower_limit(Resource::Core, 1)?;
        priority::lower_this_process()?;
        // At 0, these let no process raise its priority again.
        lower_limit(Resource::Nice, 0)?;
        lower_limit(Resource::Rtprio, 0)?;
        keep_only(CapabilitySet::empty())?;
        thread::set_no_new_privs(true)?;
        if let Some(landlock) = &self.landlock {
            lower_limit(Resource::Nproc, self.limits.processes)?;
            let status = landlock.try_clone()?.restrict_self();
            let is_enforced =
                status.is_ok_and(|status| status.ruleset != RulesetStatus::NotEnforced);
            if !is_enforced {
                return Err(Errno::NOTSUP.into());
            }
        }
        self.seccomp.install()
    }
}

/// Sets the soft and the hard limit on a resource, to `limit` or the current hard limit if that is
/// lower.
fn lower_limit(resource: Resource, limit: u64) -> io::Result<()> {
    let hard_limit = getrlimit(resource).maximum.unwrap_or(u64::MAX);
    let limit = Some(limit.min(hard_limit));
    let limits = Rlimit {
        current: limit,
        maximum: limit,
    };
    Ok(setrlimit(resource, limits)?)
}

/// Builds Landlock rules that repeat what the mounts allow, so that a bug in either opens nothing.
///
/// The first version of Landlock is required. Later ones add to what the mounts and namespaces
/// already enforce, and are used where the kernel has them.
fn landlock_rules() -> Result<RulesetCreated, Box<dyn std::error::Error>> {
    const NEWEST: ABI = ABI::V9;
    let all = AccessFs::from_all(NEWEST);
    let mut rules: Vec<(&str, BitFlags<AccessFs>)> = vec![
        ("/", AccessFs::from_read(NEWEST)),
        (
            "/dev",
            AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev,
        ),
        (
            inside::API_SOCKET,
            AccessFs::ReadFile | AccessFs::ResolveUnix,
        ),
        // Its mount is read-only whenever anything but the two scripts is alive.
        (inside::STATE_DIR, all),
    ];
    rules.extend(rootfs::WRITABLE.map(|path| (path, all)));

    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V1))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(all)?
        .scope(Scope::Signal)?
        .create()?;
    for (path, access) in rules {
        ruleset = ruleset.add_rule(PathBeneath::new(PathFd::new(path)?, access))?;
    }
    Ok(ruleset)
}

/// Lets this thread, and whatever it starts, write only below `directories`. They then cannot
/// inspect or signal any other process either.
pub fn restrict_writes(directories: &[&Path]) -> io::Result<()> {
    let restrict = || -> Result<RulesetStatus, Box<dyn std::error::Error>> {
        // The later versions add rights that are no way to change a file.
        let writes = AccessFs::from_write(ABI::V3);
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_write(ABI::V1))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(writes)?
            .scope(Scope::Signal)?
            .create()?;
        for directory in directories {
            ruleset = ruleset.add_rule(PathBeneath::new(PathFd::new(directory)?, writes))?;
        }
        Ok(ruleset.restrict_self()?.ruleset)
    };
    match restrict() {
        Ok(RulesetStatus::NotEnforced) => Err(Errno::NOTSUP.into()),
        Ok(_) => Ok(()),
        Err(error) => Err(io::Error::other(format!("it needs Landlock: {error}"))),
    }
}
