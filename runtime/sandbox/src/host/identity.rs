//! Chooses whom the command runs as, and writes the id maps of the new user namespace.
//!
//! An ordinary user can map only themselves. Root must not: the kernel exempts uid 0 from the
//! process limit and treats it as the owner of system files, with or without capabilities. So root
//! maps every id, which lets init reach what it mounts, and init then becomes `nobody`.

use std::{fs, io};

use rustix::process::{getegid, geteuid};

use crate::Error;
use crate::plan::SandboxUser;

const NOBODY: u32 = 65534;

/// Chooses the user that the command runs as.
pub(super) fn choose_user() -> Result<SandboxUser, Error> {
    let current = SandboxUser {
        uid: geteuid().as_raw(),
        gid: getegid().as_raw(),
        demoted: false,
    };
    if current.uid != 0 {
        return Ok(current);
    }
    let users = read_own_map("uid_map").map_err(unreadable_map)?;
    let groups = read_own_map("gid_map").map_err(unreadable_map)?;
    if maps_nobody(&users) && maps_nobody(&groups) {
        return Ok(SandboxUser {
            uid: NOBODY,
            gid: NOBODY,
            demoted: true,
        });
    }
    if users.iter().all(|range| range.first_outside != 0) {
        // This is root in name only, as under `unshare -r` by an ordinary user.
        return Ok(current);
    }
    Err(Error::Unavailable(format!(
        "root cannot switch to uid {NOBODY}, which this user namespace does not map"
    )))
}

fn unreadable_map(error: io::Error) -> Error {
    Error::Unavailable(format!("reading /proc: {error}"))
}

fn maps_nobody(map: &[IdRange]) -> bool {
    map.iter()
        .any(|range| NOBODY >= range.first && NOBODY - range.first < range.count)
}

/// Writes the id maps of the user namespace that process `pid` has just created.
pub(super) fn write_maps(pid: u32, user: SandboxUser) -> io::Result<()> {
    if !user.demoted {
        fs::write(format!("/proc/{pid}/setgroups"), "deny")?;
    }
    for (file, id) in [("uid_map", user.uid), ("gid_map", user.gid)] {
        let lines = if user.demoted {
            map_to_themselves(&read_own_map(file)?)
        } else {
            format!("{id} {id} 1\n")
        };
        fs::write(format!("/proc/{pid}/{file}"), lines)?;
    }
    Ok(())
}

fn map_to_themselves(ranges: &[IdRange]) -> String {
    ranges
        .iter()
        .map(|range| format!("{0} {0} {1}\n", range.first, range.count))
        .collect()
}

/// One line of an id map.
struct IdRange {
    first: u32,
    /// What `first` is in the parent namespace.
    first_outside: u32,
    count: u32,
}

/// Reads this process's `uid_map` or `gid_map`.
fn read_own_map(file: &str) -> io::Result<Vec<IdRange>> {
    let text = fs::read_to_string(format!("/proc/self/{file}"))?;
    Ok(parse_map(&text))
}

fn parse_map(text: &str) -> Vec<IdRange> {
    let numbers: Vec<u32> = text
        .split_whitespace()
        .filter_map(|word| word.parse().ok())
        .collect();
    let (lines, _incomplete) = numbers.as_chunks();
    let mut ranges = Vec::new();
    for &[first, first_outside, count] in lines {
        ranges.push(IdRange {
            first,
            first_outside,
            count,
        });
    }
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nobody_is_mapped_only_inside_a_range() {
        assert!(maps_nobody(&parse_map("0 0 4294967295\n")));
        assert!(maps_nobody(&parse_map("0 1000 1\n1 100000 65534\n")));
        assert!(!maps_nobody(&parse_map("0 1000 1\n1 100000 65533\n")));
    }

    #[test]
    fn a_child_namespace_keeps_the_ids_of_this_one() {
        let ranges = parse_map("0 1000 1\n1 100000 65536\n");
        assert_eq!(map_to_themselves(&ranges), "0 0 1\n1 1 65536\n");
    }
}
