//! Glob matching in at most pattern × text steps, with no recursion.

/// Matches one name or word. `*` is any run of characters, and `?` any one byte.
pub fn matches_name(pattern: &str, text: &str) -> bool {
    matches_sequence(
        pattern.as_bytes(),
        text.as_bytes(),
        |byte| *byte == b'*',
        |expected, actual| *expected == b'?' || expected == actual,
    )
}

/// Matches a path, component by component. `**` is zero or more components.
pub fn matches_path(pattern: &str, path: &str) -> bool {
    matches_sequence(
        &components(pattern),
        &components(path),
        |component| *component == "**",
        |expected, actual| matches_name(expected, actual),
    )
}

/// Whether `directory` contains what `pattern` matches, because it is a prefix of the part of the
/// pattern before any `**`. The directory may hold globs too.
pub fn leads_to(pattern: &str, directory: &str) -> bool {
    let pattern = components(pattern);
    let directory = components(directory);
    if directory.len() > pattern.len() {
        return false;
    }
    pattern.iter().zip(&directory).all(|(expected, actual)| {
        *expected != "**" && (matches_name(expected, actual) || matches_name(actual, expected))
    })
}

/// The names in a path, without empty ones and `.`.
pub fn components(path: &str) -> Vec<&str> {
    path.split('/')
        .filter(|name| !matches!(*name, "" | "."))
        .collect()
}

/// The latest star in the pattern, which is where matching resumes after a mismatch.
struct LastStar {
    /// The position in the pattern just after the star.
    pattern_at: usize,
    /// The position in the text just after what the star has taken so far.
    text_at: usize,
}

/// Matches a sequence of items against a pattern in which a star stands for any run of items.
///
/// On a mismatch only the latest star needs to take one more item: earlier ones cannot do better.
fn matches_sequence<T>(
    pattern: &[T],
    text: &[T],
    is_star: impl Fn(&T) -> bool,
    matches_item: impl Fn(&T, &T) -> bool,
) -> bool {
    let mut pattern_at = 0;
    let mut text_at = 0;
    let mut last_star = None;
    while text_at < text.len() {
        let item = pattern.get(pattern_at);
        if item.is_some_and(&is_star) {
            pattern_at += 1;
            last_star = Some(LastStar {
                pattern_at,
                text_at,
            });
        } else if item.is_some_and(|item| matches_item(item, &text[text_at])) {
            pattern_at += 1;
            text_at += 1;
        } else if let Some(star) = &mut last_star {
            star.text_at += 1;
            pattern_at = star.pattern_at;
            text_at = star.text_at;
        } else {
            return false;
        }
    }
    pattern[pattern_at..].iter().all(is_star)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_takes_as_much_as_it_needs() {
        assert!(matches_name("*.tar.?z", "a.tar.b.tar.gz"));
        assert!(matches_name("a*", "a"));
        assert!(!matches_name("a*b", "abc"));
    }

    #[test]
    fn only_a_double_star_crosses_directories() {
        assert!(matches_path("/a/**/c", "/a/c"));
        assert!(matches_path("/a/**/c", "/a/b/b/c"));
        assert!(!matches_path("/a/*/c", "/a/b/b/c"));
    }

    #[test]
    fn a_directory_leads_to_the_patterns_below_it() {
        assert!(leads_to("/a/b/**", "/a"));
        assert!(leads_to("/a/b/**", "/*"));
        assert!(!leads_to("/a/**/c", "/a/b"));
    }
}
