//! Reads what `closing.sh` prints: three lists of what the patch leaves out, and then the patch.
//! All of it is untrusted.

/// Paths that the agent changed, and that the patch does not have.
#[derive(Debug, Default)]
pub struct LeftOut<'a> {
    /// The paths. A long list is cut short.
    pub paths: Vec<&'a [u8]>,
    /// How many paths there are in all.
    pub count: u64,
}

/// What the agent changed in its workspace.
#[derive(Debug, Default)]
pub struct WorkspaceChanges<'a> {
    /// Files that the load guard withheld.
    pub withheld: LeftOut<'a>,
    /// New files that git ignores.
    pub ignored: LeftOut<'a>,
    /// What no patch can hold: the content of submodules, nested `.git` directories, pipes and
    /// sockets.
    pub unsupported: LeftOut<'a>,
    /// All other changes, as a git patch. It is empty if there are none.
    pub patch: &'a [u8],
}

impl<'a> WorkspaceChanges<'a> {
    /// Parses the closing script's output. Returns `None` if the script cannot have printed this.
    pub fn parse(mut output: &'a [u8]) -> Option<Self> {
        if output.is_empty() {
            return Some(Self::default());
        }
        let withheld = take_list(&mut output)?;
        let ignored = take_list(&mut output)?;
        let unsupported = take_list(&mut output)?;
        Some(Self {
            withheld,
            ignored,
            unsupported,
            patch: output,
        })
    }
}

/// Takes one list from the start of `output`. A list is a line with its count and its length in
/// bytes, and then its paths, each ended by a NUL.
fn take_list<'a>(output: &mut &'a [u8]) -> Option<LeftOut<'a>> {
    let header_end = output.iter().position(|byte| *byte == b'\n')?;
    let header = std::str::from_utf8(&output[..header_end]).ok()?;
    let (count, length) = header.split_once(' ')?;
    let count = count.parse().ok()?;
    let length = length.parse().ok()?;
    let (list, rest) = output[header_end + 1..].split_at_checked(length)?;
    *output = rest;

    let mut paths = Vec::new();
    for record in list.split_inclusive(|byte| *byte == 0) {
        // A long list may be cut within a path, which then has no NUL.
        if let Some(path) = record.strip_suffix(b"\0") {
            paths.push(path.strip_prefix(b"./").unwrap_or(path));
        }
    }
    Some(LeftOut { paths, count })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_lists_come_before_the_patch() {
        let changes = WorkspaceChanges::parse(b"0 0\n3 4\na\0bc1 4\n./d\0diff").unwrap();
        assert_eq!(changes.withheld.count, 0);
        assert_eq!(changes.ignored.count, 3);
        assert_eq!(changes.ignored.paths, [b"a"]);
        assert_eq!(changes.unsupported.paths, [b"d"]);
        assert_eq!(changes.patch, b"diff");
    }

    #[test]
    fn a_list_that_is_longer_than_the_output_is_refused() {
        assert!(WorkspaceChanges::parse(b"0 0\n0 0\n1 9\na\0").is_none());
    }
}
