//! Text that is only partly known before a command runs, and helpers for word lists and paths.
//!
//! Values are plain strings in which a placeholder, a Unicode noncharacter, stands for each unknown
//! stretch and says where it comes from. So placeholders survive variables, pipes and being parsed
//! again by `bash -c`.

/// A variable that the call itself does not set.
pub const UNSET: &str = "\u{FDD0}";
/// What some program prints.
pub const OPAQUE: &str = "\u{FDD1}";
/// Text that was downloaded or decoded.
pub const FETCHED: &str = "\u{FDD2}";
/// A credential.
pub const SECRET: &str = "\u{FDD3}";
/// The name of some, but not every, entry of a directory. Unlike the others, it is never empty.
pub const SOME_ENTRY: &str = "\u{FDD4}";
/// Separates the elements of an array, which are separate words even inside quotes.
pub const FIELD_SEPARATOR: &str = "\u{FDD5}";

/// Whether a character is a placeholder for text that could be anything, even nothing.
pub fn is_unknown(c: char) -> bool {
    ('\u{FDD0}'..='\u{FDD3}').contains(&c)
}

/// Replaces each placeholder with an ellipsis, for display.
pub fn readable(text: &str) -> String {
    text.replace(|c| ('\u{FDD0}'..='\u{FDEF}').contains(&c), "…")
}

/// Whether a word is in a list of words that are separated by spaces.
pub fn in_list(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}

/// Like [`in_list`], for a list of globs.
pub fn in_glob_list(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace()
        .any(|entry| crate::glob::matches_name(entry, word))
}

/// The last component of a path.
pub fn base_name(path: &str) -> &str {
    after_last(path.trim_end_matches('/'), '/')
}

/// What follows the last `separator`, or the whole text if there is none.
pub fn after_last(text: &str, separator: char) -> &str {
    text.rsplit(separator).next().unwrap_or(text)
}

/// What precedes the first `separator`, or the whole text if there is none.
pub fn before_first(text: &str, separator: char) -> &str {
    text.split(separator).next().unwrap_or(text)
}

/// The extension of a file's name, without the dot. It is empty if there is none.
pub fn extension(path: &str) -> &str {
    match base_name(path).rsplit_once('.') {
        Some((_, extension)) => extension,
        None => "",
    }
}

/// A path as seen from a directory. One that starts with an unknown value may be absolute.
pub fn join(directory: &str, path: &str) -> String {
    if path.starts_with('/') || path.starts_with(is_unknown) {
        path.to_owned()
    } else {
        format!("{directory}/{path}")
    }
}

/// Expands a leading `~` or `$HOME` in a path that no shell has expanded.
pub fn expand_home(path: &str, home: &str) -> String {
    for prefix in ["~", "$HOME", "${HOME}"] {
        if let Some(rest) = path.strip_prefix(prefix)
            && (rest.is_empty() || rest.starts_with('/'))
        {
            return format!("{home}{rest}");
        }
    }
    path.to_owned()
}

/// Whether the name of a variable or a setting says that its value is a credential.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    in_glob_list(
        "*token *secret *password *passwd *_pass *_pwd *passphrase *api_key *apikey *access_key \
         *secret_key* *private_key *_pat *signing_key *encryption_key *master_key *license_key \
         *role_key stripe*_key database_url *_database_url *connection_string",
        &name,
    )
}

/// Turns the common backslash escapes of `printf`, `echo -e` and `$'…'` into their characters.
pub fn unescape(text: &str) -> String {
    let mut plain = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        if c != '\\' {
            plain.push(c);
            continue;
        }
        plain.push(match chars.next() {
            Some('n' | '0') => '\n',
            Some('t') => '\t',
            Some(escaped) => escaped,
            None => '\\',
        });
    }
    plain
}
