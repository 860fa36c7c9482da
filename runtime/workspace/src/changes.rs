//! Reads what `closing.sh` prints: three lists of what the patch leaves out, and then the patch. All of it is untrusted.

/// Paths that the agent changed, and that the patch does not have.
#[derive(Debug, Default)]
pub struct LeftOut<'a> {
    /// The first of them.
    pub paths: Vec<&'a [u8]>,
    pub count: u64,
}

#[derive(Debug, Default)]
pub struct Changes<'a> {
    /// Files that the load guard withheld.
    pub withheld: LeftOut<'a>,
    /// New files that git ignores.
    pub ignored: LeftOut<'a>,
    /// What no patch can hold: the content of submodules, nested `.git` directories, pipes and sockets.
    pub unsupported: LeftOut<'a>,
    /// Empty if the agent changed nothing else.
    pub patch: &'a [u8],
}

impl<'a> Changes<'a> {
    /// `None` if the script cannot have printed this.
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

/// A list is a line with its count and its length in bytes, and then its paths, each ended by a NUL.
fn take_list<'a>(output: &mut &'a [u8]) -> Option<LeftOut<'a>> {
    let end = output.iter().position(|byte| *byte == b'\n')?;
    let (count, length) = std::str::from_utf8(&output[..end]).ok()?.split_once(' ')?;
    let (list, rest) = output[end + 1..].split_at_checked(length.parse().ok()?)?;
    *output = rest;
    // A long list is cut, perhaps within a path.
    let paths = list
        .split_inclusive(|byte| *byte == 0)
        .filter_map(|path| path.strip_suffix(b"\0"));
    let paths = paths
        .map(|path| path.strip_prefix(b"./").unwrap_or(path))
        .collect();
    Some(LeftOut {
        paths,
        count: count.parse().ok()?,
    })
}
