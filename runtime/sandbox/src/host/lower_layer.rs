//! What a caller must know in order to give a sandbox a
//! [lower layer](crate::SandboxSpec::lower_layer).

use super::identity;
use crate::{Error, FileOwner};

/// The first version of Linux whose tmpfs has the attributes that an overlay keeps its state in.
/// Without them, a directory of the lower layer could not be removed and made again.
const FIRST_KERNEL: [u32; 2] = [6, 6];

/// Whether this host can show a lower layer.
pub fn has_overlays() -> bool {
    let system = rustix::system::uname();
    is_new_enough(&system.release().to_string_lossy())
}

fn is_new_enough(release: &str) -> bool {
    let numbers = release.split(|c: char| !c.is_ascii_digit());
    let version: Vec<u32> = numbers.take(2).filter_map(|it| it.parse().ok()).collect();
    version[..] >= FIRST_KERNEL[..]
}

/// Whom a file must belong to so that the command can change it, unless that is this process's user.
pub fn file_owner() -> Result<Option<FileOwner>, Error> {
    let user = identity::choose_user()?;
    let owner = FileOwner {
        uid: user.uid,
        gid: user.gid,
    };
    Ok(user.demoted.then_some(owner))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        for release in ["6.6.0", "6.12.3-1-generic", "7.0-rc1"] {
            assert!(is_new_enough(release), "{release}");
        }
        for release in ["5.15.0-91-generic", "6.5.13", "unknown"] {
            assert!(!is_new_enough(release), "{release}");
        }
    }
}
