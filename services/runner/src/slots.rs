//! Decides how many runs a runner carries out at one time, and how large each may be. No I/O.

use anyhow::{Result, ensure};
use paddock_launch::SandboxOptions;
use paddock_sandbox::{HostCapacity, MAX_DEFAULT_BYTES};

const MAX_DEFAULT_SLOTS: u32 = 4;
/// A host gets fewer slots rather than ones that are too small for an ordinary build.
const COMFORTABLE_BYTES: u64 = 4 << 30;
/// With less than this, a coding agent does not even start.
const MIN_SHARE_BYTES: u64 = 256 << 20;

/// The number of a runner's slots, and the limits of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slots {
    pub count: u32,
    pub memory_bytes: u64,
    pub disk_bytes: u64,
}

impl Slots {
    /// Slots for runs on `host`. Whatever the operator has left open is chosen so that they fit it.
    pub fn on_host(
        host: HostCapacity,
        count: Option<u32>,
        options: &SandboxOptions,
    ) -> Result<Self> {
        let available = host.for_sandboxes();
        let count = count.unwrap_or_else(|| default_count(available, options));
        let disk_bytes = options.disk_bytes.unwrap_or(host.default_disk());
        let share = available / u64::from(count.max(1));
        ensure!(
            options.memory_bytes.is_some() || count == 1 || share >= MIN_SHARE_BYTES,
            "{count} slots would leave each run only {} MiB of this host's memory; lower --slots, \
             or give --memory",
            share >> 20
        );
        let default_memory = share.min(host.default_memory(disk_bytes));
        Ok(Self {
            count,
            memory_bytes: options.memory_bytes.unwrap_or(default_memory),
            disk_bytes,
        })
    }

    /// Slots for runs in a cluster, to which the size of the runner's own host means nothing.
    pub fn in_cluster(count: Option<u32>, options: &SandboxOptions) -> Self {
        Self {
            count: count.unwrap_or(MAX_DEFAULT_SLOTS),
            memory_bytes: options.memory_bytes.unwrap_or(MAX_DEFAULT_BYTES),
            disk_bytes: options.disk_bytes.unwrap_or(MAX_DEFAULT_BYTES),
        }
    }

    /// The memory that the runs may use together.
    pub fn total_memory(self) -> u64 {
        self.memory_bytes.saturating_mul(self.count.into())
    }
}

/// As many slots as `available` bytes hold, but at least one.
fn default_count(available: u64, options: &SandboxOptions) -> u32 {
    let for_disk = options.disk_bytes.unwrap_or(0).max(COMFORTABLE_BYTES);
    let wanted = options.memory_bytes.unwrap_or(for_disk);
    let fitting = u32::try_from(available / wanted.max(1)).unwrap_or(u32::MAX);
    fitting.clamp(1, MAX_DEFAULT_SLOTS)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    fn on_host(gibibytes: u64, count: Option<u32>, memory_bytes: Option<u64>) -> Result<Slots> {
        let total_bytes = gibibytes * GIB;
        let options = SandboxOptions {
            memory_bytes,
            ..SandboxOptions::default()
        };
        Slots::on_host(HostCapacity { total_bytes }, count, &options)
    }

    #[test]
    fn the_default_slots_never_exceed_three_quarters_of_the_host() {
        for host in 1..=256 {
            let slots = on_host(host, None, None).unwrap();
            assert!(slots.total_memory() <= host * GIB / 4 * 3, "{slots:?}");
        }
        for (host, count, memory) in [(4, 1, 3), (16, 3, 4), (32, 4, 6), (256, 4, 16)] {
            let slots = on_host(host, None, None).unwrap();
            assert_eq!((slots.count, slots.memory_bytes), (count, memory * GIB));
        }
    }

    #[test]
    fn one_option_decides_the_other_and_both_are_obeyed() {
        assert_eq!(on_host(32, Some(12), None).unwrap().memory_bytes, 2 * GIB);
        assert_eq!(on_host(32, None, Some(10 * GIB)).unwrap().count, 2);
        assert_eq!(on_host(32, None, Some(64 * GIB)).unwrap().count, 1);
        let both = on_host(32, Some(1_000), Some(GIB)).unwrap();
        assert_eq!(both.total_memory(), 1_000 * GIB);
    }

    #[test]
    fn slots_too_small_for_any_agent_are_refused() {
        let error = on_host(32, Some(1_000), None).unwrap_err();
        assert!(error.to_string().contains("only 24 MiB"), "{error}");
    }

    #[test]
    fn a_cluster_has_fixed_defaults() {
        let expected = Slots {
            count: 4,
            memory_bytes: 8 * GIB,
            disk_bytes: 8 * GIB,
        };
        assert_eq!(
            Slots::in_cluster(None, &SandboxOptions::default()),
            expected
        );
    }
}
