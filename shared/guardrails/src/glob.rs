//! Glob matching in at most pattern × text steps, with no recursion.

/// Matches one name or word. `*` is any run of characters, and `?` any one byte.
pub fn name(pattern: &str, text: &str) -> bool {
    sequence(
        pattern.as_bytes(),
        text.as_bytes(),
        |p| *p == b'*',
        |p, t| *p == b'?' || p == t,
    )
}

/// Matches a path, component by component. `**` is any number of components, none included.
pub fn path(pattern: &str, path: &str) -> bool {
    sequence(
        &components(pattern),
        &components(path),
        |p| *p == "**",
        |p, t| name(p, t),
    )
}

/// Whether the directory is on the way to the fixed start of the pattern, and so holds what it matches.
pub fn leads_to(pattern: &str, directory: &str) -> bool {
    let pattern = components(pattern);
    let directory = components(directory);
    directory.len() <= pattern.len()
        && pattern
            .iter()
            .zip(&directory)
            .all(|(p, d)| *p != "**" && (name(p, d) || name(d, p)))
}

pub fn components(path: &str) -> Vec<&str> {
    path.split('/')
        .filter(|name| !matches!(*name, "" | "."))
        .collect()
}

/// On a mismatch only the latest star needs to take one more item: earlier ones cannot do better.
fn sequence<T>(
    pattern: &[T],
    text: &[T],
    is_star: impl Fn(&T) -> bool,
    same: impl Fn(&T, &T) -> bool,
) -> bool {
    let mut p = 0;
    let mut t = 0;
    let mut retry = None;
    while t < text.len() {
        match (pattern.get(p), retry) {
            (Some(item), _) if is_star(item) => {
                p += 1;
                retry = Some((p, t));
            }
            (Some(item), _) if same(item, &text[t]) => (p, t) = (p + 1, t + 1),
            (_, Some((after_star, from))) => {
                p = after_star;
                t = from + 1;
                retry = Some((p, t));
            }
            _ => return false,
        }
    }
    pattern[p..].iter().all(is_star)
}
