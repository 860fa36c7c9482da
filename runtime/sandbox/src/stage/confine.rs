//! Takes privileges away: most of init's, and all of every process that init starts.

use std::io;
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Gid, Resource, Rlimit, Uid, getrlimit, setrlimit};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::{Doing, seccomp, sys, tree};
use crate::plan::Identity;
use crate::wire::Failure;
use crate::{Limits, inside};

/// Makes init the command's user, with the two capabilities that it still needs: one to seal the state
/// directory, and one to read the memory use of a process that hides it. Having them also puts init
/// out of the command's reach, since no process may inspect or renice one with more capabilities.
pub(super) fn demote_init(identity: Identity) -> io::Result<()> {
    // Inherited by all: if the host runs short of memory, the sandbox goes first.
    std::fs::write("/proc/self/oom_score_adj", "1000")?;

    for bit in 0..u64::BITS {
        match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit))
        {
            // Past the last capability that this kernel knows.
            Err(Errno::INVAL) if bit > 0 => break,
            result => result?,
        }
    }
    if identity.demoted {
        let uid = Uid::from_raw(identity.uid);
        let gid = Gid::from_raw(identity.gid);
        thread::set_keep_capabilities(true)?;
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(gid, gid, gid)?;
        thread::set_thread_res_uid(uid, uid, uid)?;
    }
    keep_only(CapabilitySet::SYS_ADMIN | CapabilitySet::SYS_PTRACE)?;
    Ok(rustix::process::set_dumpable_behavior(
        DumpableBehavior::NotDumpable,
    )?)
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
    /// `None` in a container, whose own mounts and limit on processes hold.
    landlock: Option<RulesetCreated>,
    seccomp: seccomp::Filters,
    limits: Limits,
}

impl Confinement {
    /// Made before anything untrusted runs, while every path is still what the tree put there.
    pub(super) fn new(limits: Limits) -> Result<Self, Failure> {
        Ok(Self {
            landlock: Some(landlock_rules().doing("setting up landlock")?),
            ..Self::in_container(limits)?
        })
    }

    pub(super) fn in_container(limits: Limits) -> Result<Self, Failure> {
        Ok(Self {
            landlock: None,
            seccomp: seccomp::Filters::compile().doing("setting up seccomp")?,
            limits,
        })
    }

    /// Arranges that `command` either runs confined, in a session of its own, or does not run.
    pub(super) fn apply_to(&self, command: &mut Command) -> io::Result<()> {
        let landlock = self
            .landlock
            .as_ref()
            .map(RulesetCreated::try_clone)
            .transpose()?;
        let seccomp = self.seccomp.clone();
        let limits = self.limits;
        sys::before_exec(command, move || {
            rustix::process::setsid()?;
            lower(Resource::Nofile, limits.open_files)?;
            // At 0 the kernel would still pipe a core dump to the host's crash handler. At 1 it does not.
            lower(Resource::Core, 1)?;
            keep_only(CapabilitySet::empty())?;
            thread::set_no_new_privs(true)?;
            let Some(landlock) = &landlock else {
                return seccomp.install();
            };
            lower(Resource::Nproc, limits.processes)?;
            match landlock.try_clone()?.restrict_self() {
                Ok(status) if status.ruleset != RulesetStatus::NotEnforced => seccomp.install(),
                _ => Err(Errno::NOTSUP.into()),
            }
        });
        Ok(())
    }
}

fn lower(resource: Resource, limit: u64) -> io::Result<()> {
    let limit = Some(
        getrlimit(resource)
            .maximum
            .map_or(limit, |most| most.min(limit)),
    );
    Ok(setrlimit(
        resource,
        Rlimit {
            current: limit,
            maximum: limit,
        },
    )?)
}

/// Says again what the mounts say, so that a fault in either one opens nothing.
///
/// The first version of Landlock is required. Later ones add to what the mounts and namespaces already
/// enforce, and are used where the kernel has them.
fn landlock_rules() -> Result<RulesetCreated, Box<dyn std::error::Error>> {
    const NEWEST: ABI = ABI::V9;
    let all = AccessFs::from_all(NEWEST);
    let mut rules: Vec<(&str, BitFlags<AccessFs>)> = vec![
        ("/", AccessFs::from_read(NEWEST)),
        (
            "/dev",
            AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev,
        ),
        (inside::DOOR, AccessFs::ReadFile | AccessFs::ResolveUnix),
        // Its mount is read-only whenever anything but a step is alive.
        (inside::STATE_DIR, all),
    ];
    rules.extend(tree::WRITABLE.map(|path| (path, all)));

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
