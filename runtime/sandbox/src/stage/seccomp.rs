//! The system calls that a sandboxed process may not make.
//!
//! A deny list, because the command is an arbitrary toolchain. It removes the ways to rebuild the
//! sandbox from inside, and the large parts of the kernel that builds and tests have no use for. A
//! call made as another architecture kills the process.

use std::collections::BTreeMap;
use std::io;

use libc::c_long;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

/// The number of `open_tree_attr`, which is the same on every architecture and not yet in `libc`.
const SYS_OPEN_TREE_ATTR: c_long = 467;

/// The calls that are refused with `EPERM`.
const FORBIDDEN: &[c_long] = &[
    // Namespaces and mounts.
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_chroot,
    libc::SYS_open_tree,
    SYS_OPEN_TREE_ATTR,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fspick,
    libc::SYS_mount_setattr,
    libc::SYS_open_by_handle_at,
    // Other processes.
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_process_madvise,
    libc::SYS_pidfd_getfd,
    libc::SYS_kcmp,
    // Kernel interfaces that no namespace divides.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_fanotify_init,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_syslog,
    // The machine itself.
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_delete_module,
    libc::SYS_kexec_load,
    libc::SYS_reboot,
    libc::SYS_swapon,
    libc::SYS_swapoff,
    libc::SYS_acct,
    libc::SYS_quotactl,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_modify_ldt,
];

/// The calls that are refused with `ENOSYS`, which makes libraries fall back to an older call.
const ABSENT: &[c_long] = &[
    // Its flags are in memory, where a filter cannot read them.
    libc::SYS_clone3,
    // Its operations pass no filter.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    // Their files would count towards neither the disk limit nor the memory limit.
    libc::SYS_memfd_create,
    libc::SYS_memfd_secret,
];

const NAMESPACE_FLAGS: [i32; 7] = [
    libc::CLONE_NEWUSER,
    libc::CLONE_NEWNS,
    libc::CLONE_NEWPID,
    libc::CLONE_NEWNET,
    libc::CLONE_NEWIPC,
    libc::CLONE_NEWUTS,
    libc::CLONE_NEWCGROUP,
];

/// The families that a network namespace confines. vsock, for one, reaches the hypervisor from any.
const SOCKET_FAMILIES: [i32; 4] = [
    libc::AF_UNIX,
    libc::AF_INET,
    libc::AF_INET6,
    libc::AF_NETLINK,
];

/// The bits of an I/O priority that hold its class, the ordinary class, and its lowest level.
const IO_CLASS_MASK: u64 = 7 << 13;
const IO_BEST_EFFORT: i32 = 2 << 13;
const IO_LOWEST_LEVEL: i32 = 7;

/// The rules for each refused call. A call is refused when all the conditions of any one of its
/// rules hold, and always if it has no rules.
type SyscallRules = BTreeMap<c_long, Vec<SeccompRule>>;

/// The compiled filters. There are two, because each can refuse with only one error number.
#[derive(Clone)]
pub(super) struct SeccompFilters {
    forbidden: BpfProgram,
    absent: BpfProgram,
}

impl SeccompFilters {
    pub(super) fn compile() -> Result<Self, BackendError> {
        let mut forbidden = refuse_always(FORBIDDEN);
        forbidden.extend(forbidden_arguments()?);

        let mut absent = refuse_x32();
        absent.extend(compile_rules(refuse_always(ABSENT), libc::ENOSYS)?);
        Ok(Self {
            forbidden: compile_rules(forbidden, libc::EPERM)?,
            absent,
        })
    }

    /// Applies the filters to this process and all that it starts.
    pub(super) fn install(&self) -> io::Result<()> {
        for filter in [&self.forbidden, &self.absent] {
            seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error())?;
        }
        Ok(())
    }
}

fn refuse_always(calls: &[c_long]) -> SyscallRules {
    calls.iter().map(|&call| (call, Vec::new())).collect()
}

/// The calls that are refused only with certain arguments.
fn forbidden_arguments() -> Result<SyscallRules, BackendError> {
    let mut new_namespace = Vec::new();
    for flag in NAMESPACE_FLAGS {
        let has_flag = argument(0, MaskedEq(flag as u64), flag)?;
        new_namespace.push(SeccompRule::new(vec![has_flag])?);
    }

    let mut no_listed_family = Vec::new();
    for family in SOCKET_FAMILIES {
        no_listed_family.push(argument(0, Ne, family)?);
    }
    let other_family = SeccompRule::new(no_listed_family)?;
    // Routing is how programs list the interfaces.
    let other_netlink = SeccompRule::new(vec![
        argument(0, Eq, libc::AF_NETLINK)?,
        argument(2, Ne, libc::NETLINK_ROUTE)?,
    ])?;

    let mut terminal_input = Vec::new();
    for request in [libc::TIOCSTI, libc::TIOCLINUX] {
        let is_request = argument(1, Eq, request as i32)?;
        terminal_input.push(SeccompRule::new(vec![is_request])?);
    }

    // Init has the command's user id, and with no descriptors it could not watch memory.
    let limits_of_init = SeccompRule::new(vec![argument(0, Eq, 1)?])?;

    // No privilege is needed to choose any level of this class.
    let higher_io_priority = SeccompRule::new(vec![
        argument(2, MaskedEq(IO_CLASS_MASK), IO_BEST_EFFORT)?,
        argument(2, Ne, IO_BEST_EFFORT | IO_LOWEST_LEVEL)?,
    ])?;

    Ok(SyscallRules::from([
        (libc::SYS_clone, new_namespace),
        (libc::SYS_socket, vec![other_family.clone(), other_netlink]),
        (libc::SYS_socketpair, vec![other_family]),
        (libc::SYS_ioctl, terminal_input),
        (libc::SYS_prlimit64, vec![limits_of_init]),
        (libc::SYS_ioprio_set, vec![higher_io_priority]),
    ]))
}

/// A condition on one argument of a call. It compares the low 32 bits only, as the kernel does for
/// each of the arguments above.
fn argument(
    index: u8,
    comparison: SeccompCmpOp,
    value: i32,
) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value as u64)
}

/// Compiles a filter that fails the calls in `rules` with `errno`, and allows all others.
fn compile_rules(rules: SyscallRules, errno: i32) -> Result<BpfProgram, BackendError> {
    let architecture = std::env::consts::ARCH.try_into()?;
    let on_match = SeccompAction::Errno(errno as u32);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, on_match, architecture)?;
    filter.try_into()
}

/// Instructions that refuse every x32 call. Those calls pass the architecture check of x86-64,
/// under numbers of their own that no list has.
fn refuse_x32() -> BpfProgram {
    const X32_BIT: u32 = 0x4000_0000;
    let load_call_number = sock_filter {
        code: (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16,
        jt: 0,
        jf: 0,
        k: 0,
    };
    let skip_next_unless_x32 = sock_filter {
        code: (libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K) as u16,
        jt: 0,
        jf: 1,
        k: X32_BIT,
    };
    let refuse = sock_filter {
        code: (libc::BPF_RET | libc::BPF_K) as u16,
        jt: 0,
        jf: 0,
        k: libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
    };
    vec![load_call_number, skip_next_unless_x32, refuse]
}
