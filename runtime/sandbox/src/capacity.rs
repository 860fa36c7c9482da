//! The default sizes of a sandbox, which follow from the memory of its host.

use crate::host;

/// The most that a sandbox gets by default for its processes, and again for its files.
pub const MAX_DEFAULT_BYTES: u64 = 8 << 30;

/// The memory of a host that holds sandboxes.
#[derive(Clone, Copy, Debug)]
pub struct HostCapacity {
    pub total_bytes: u64,
}

impl HostCapacity {
    /// This host's memory or, if that is less, the limit of this process's cgroup.
    pub fn of_this_host() -> Self {
        let total_bytes = host::total_memory();
        Self { total_bytes }
    }

    /// What all sandboxes may use together. It leaves the host a quarter of its memory.
    pub fn for_sandboxes(self) -> u64 {
        self.total_bytes / 4 * 3
    }

    pub fn default_disk(self) -> u64 {
        MAX_DEFAULT_BYTES.min(self.total_bytes / 4)
    }

    /// The memory for a sandbox that is alone on the host: room for its processes and a full disk.
    pub fn default_memory(self, disk_bytes: u64) -> u64 {
        let for_processes = MAX_DEFAULT_BYTES.min(self.total_bytes / 2);
        let wanted = for_processes.saturating_add(disk_bytes);
        wanted.min(self.for_sandboxes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    fn host(gibibytes: u64) -> HostCapacity {
        let total_bytes = gibibytes * GIB;
        HostCapacity { total_bytes }
    }

    #[test]
    fn the_default_memory_holds_the_disk_within_three_quarters_of_the_host() {
        for (total, memory) in [(4, 3), (24, 14), (128, 16)] {
            let host = host(total);
            assert_eq!(host.default_memory(host.default_disk()), memory * GIB);
        }
        assert_eq!(host(128).default_memory(40 * GIB), 48 * GIB);
        assert_eq!(host(24).default_memory(40 * GIB), 18 * GIB);
    }
}
