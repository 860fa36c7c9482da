//! Chooses whom the command runs as, and writes the id maps of the new user namespace.
//!
//! An ordinary user can map only themselves. Root must not: the kernel exempts uid 0 from the process
//! limit and treats it as the owner of system files, with or without capabilities. So root maps every
//! id, which lets init reach what it mounts, and init then becomes `nobody`.

use std::{fs, io};

use rustix::process::{getegid, geteuid};

use crate::Error;
use crate::plan::Identity;

const NOBODY: u32 = 65534;

pub(super) fn choose() -> Result<Identity, Error> {
    let own = Identity {
        uid: geteuid().as_raw(),
        gid: getegid().as_raw(),
        demoted: false,
    };
    if own.uid != 0 {
        return Ok(own);
    }
    let read =
        |map| extents(map).map_err(|error| Error::Unavailable(format!("reading /proc: {error}")));
    let users = read("uid_map")?;
    let groups = read("gid_map")?;
    let has_nobody = |map: &[Extent]| {
        map.iter()
            .any(|e| NOBODY >= e.first && NOBODY - e.first < e.count)
    };
    if has_nobody(&users) && has_nobody(&groups) {
        Ok(Identity {
            uid: NOBODY,
            gid: NOBODY,
            demoted: true,
        })
    } else if users.iter().all(|extent| extent.outside != 0) {
        // Root in name only, as under `unshare -r` by an ordinary user.
        Ok(own)
    } else {
        Err(Error::Unavailable(format!(
            "root has no uid {NOBODY} to step down to in this user namespace"
        )))
    }
}

pub(super) fn write_maps(pid: u32, identity: Identity) -> io::Result<()> {
    if !identity.demoted {
        fs::write(format!("/proc/{pid}/setgroups"), "deny")?;
    }
    for (map, id) in [("uid_map", identity.uid), ("gid_map", identity.gid)] {
        let lines = if identity.demoted {
            extents(map)?
                .iter()
                .map(|e| format!("{0} {0} {1}\n", e.first, e.count))
                .collect()
        } else {
            format!("{id} {id} 1\n")
        };
        fs::write(format!("/proc/{pid}/{map}"), lines)?;
    }
    Ok(())
}

struct Extent {
    first: u32,
    outside: u32,
    count: u32,
}

fn extents(map: &str) -> io::Result<Vec<Extent>> {
    let text = fs::read_to_string(format!("/proc/self/{map}"))?;
    let numbers: Vec<u32> = text
        .split_whitespace()
        .filter_map(|word| word.parse().ok())
        .collect();
    Ok(numbers
        .as_chunks()
        .0
        .iter()
        .map(|&[first, outside, count]| Extent {
            first,
            outside,
            count,
        })
        .collect())
}
