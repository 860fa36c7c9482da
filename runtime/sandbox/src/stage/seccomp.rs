//! The system calls that a sandboxed process may not make.
//!
//! A deny list, because the command is an arbitrary toolchain. It removes the ways to rebuild the
//! sandbox from inside, and the large parts of the kernel that builds and tests have no use for. A call
//! made as another architecture kills the process.

use std::collections::BTreeMap;
use std::io;

use libc::c_long;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

/// The same on every architecture, and not yet in `libc`.
const SYS_OPEN_TREE_ATTR: c_long = 467;

/// Refused with `EPERM`.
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

/// Refused with `ENOSYS`, which makes libraries fall back to an older call.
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

#[derive(Clone)]
pub(super) struct Filters([BpfProgram; 2]);

impl Filters {
    pub(super) fn compile() -> Result<Self, BackendError> {
        let always = |calls: &[c_long]| {
            calls
                .iter()
                .map(|&call| (call, Vec::new()))
                .collect::<BTreeMap<_, _>>()
        };
        let mut forbidden = always(FORBIDDEN);
        forbidden.extend(forbidden_arguments()?);
        let absent = [refuse_x32(), program(always(ABSENT), libc::ENOSYS)?].concat();
        Ok(Self([program(forbidden, libc::EPERM)?, absent]))
    }

    pub(super) fn install(&self) -> io::Result<()> {
        self.0.iter().try_for_each(|filter| {
            seccompiler::apply_filter(filter).map_err(|_| io::Error::last_os_error())
        })
    }
}

/// A call is refused when all the conditions of any one of its rules hold.
fn forbidden_arguments() -> Result<Vec<(c_long, Vec<SeccompRule>)>, BackendError> {
    let namespaces = NAMESPACE_FLAGS.map(|flag| rule([(0, MaskedEq(flag as u64), flag)]));
    let odd_family = || rule(SOCKET_FAMILIES.map(|family| (0, Ne, family)));
    // Routing is how programs list the interfaces.
    let odd_netlink = rule([(0, Eq, libc::AF_NETLINK), (2, Ne, libc::NETLINK_ROUTE)])?;
    let terminal_input =
        [libc::TIOCSTI, libc::TIOCLINUX].map(|request| rule([(1, Eq, request as i32)]));
    Ok(vec![
        (
            libc::SYS_clone,
            namespaces.into_iter().collect::<Result<_, _>>()?,
        ),
        (libc::SYS_socket, vec![odd_family()?, odd_netlink]),
        (libc::SYS_socketpair, vec![odd_family()?]),
        (
            libc::SYS_ioctl,
            terminal_input.into_iter().collect::<Result<_, _>>()?,
        ),
        // Init has the command's user id, and with no descriptors it could not watch memory.
        (libc::SYS_prlimit64, vec![rule([(0, Eq, 1)])?]),
    ])
}

/// Compares the low 32 bits only, as the kernel does for each of these arguments.
fn rule<const N: usize>(
    conditions: [(u8, SeccompCmpOp, i32); N],
) -> Result<SeccompRule, BackendError> {
    let conditions = conditions.map(|(argument, op, value)| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, op, value as u64)
    });
    SeccompRule::new(conditions.into_iter().collect::<Result<_, _>>()?)
}

fn program(
    rules: BTreeMap<c_long, Vec<SeccompRule>>,
    errno: i32,
) -> Result<BpfProgram, BackendError> {
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Errno(errno as u32),
        architecture,
    )?
    .try_into()
}

/// x32 calls pass the architecture check of x86-64, under numbers of their own that no list has.
fn refuse_x32() -> BpfProgram {
    const X32_BIT: u32 = 0x4000_0000;
    let instruction = |code: u32, k, jf| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    vec![
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, X32_BIT, 1),
        instruction(
            libc::BPF_RET | libc::BPF_K,
            libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
            0,
        ),
    ]
}
