//! How much memory the host has for this process and all that it starts.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

static TOTAL: LazyLock<u64> = LazyLock::new(|| {
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = cgroup_limit(Path::new("/sys/fs/cgroup"), &memberships);
    physical_memory().min(limit.unwrap_or(u64::MAX))
});

/// The host's memory or, if that is less, the limit of this process's cgroup. In bytes.
pub(crate) fn total_memory() -> u64 {
    *TOTAL
}

#[allow(
    clippy::useless_conversion,
    reason = "the field is narrower on 32-bit targets"
)]
fn physical_memory() -> u64 {
    let info = rustix::system::sysinfo();
    u64::from(info.totalram) * u64::from(info.mem_unit)
}

/// The lowest memory limit on the cgroups in `memberships`, which is the text of
/// `/proc/self/cgroup`. `root` is where cgroups are mounted.
fn cgroup_limit(root: &Path, memberships: &str) -> Option<u64> {
    let limit_of_line = |line: &str| {
        let (_id, rest) = line.split_once(':')?;
        let (controllers, group) = rest.split_once(':')?;
        if controllers.is_empty() {
            lowest_limit(root, group, "memory.max")
        } else if controllers.split(',').any(|name| name == "memory") {
            lowest_limit(&root.join("memory"), group, "memory.limit_in_bytes")
        } else {
            None
        }
    };
    memberships.lines().filter_map(limit_of_line).min()
}

/// The lowest number in `file`, for a group and those above it. In a container, only the top of
/// the hierarchy may exist.
fn lowest_limit(hierarchy: &Path, group: &str, file: &str) -> Option<u64> {
    let limit_of = |group: &Path| {
        let text = fs::read_to_string(hierarchy.join(group).join(file)).ok()?;
        text.trim().parse().ok()
    };
    let group = Path::new(group.trim_start_matches('/'));
    group.ancestors().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_a_process_counts_in_both_versions() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        for (file, limit) in [
            ("a/memory.max", "1000\n"),
            ("a/b/memory.max", "max\n"),
            ("a/b/c/memory.max", "2000\n"),
            ("memory/memory.limit_in_bytes", "3000\n"),
        ] {
            let file = root.join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, limit).unwrap();
        }
        assert_eq!(cgroup_limit(root, "0::/a/b/c\n"), Some(1000));
        assert_eq!(cgroup_limit(root, "4:memory:/unseen\n0::/\n"), Some(3000));
        assert_eq!(cgroup_limit(root, "1:cpu:/a\n0::/\n"), None);
    }
}
