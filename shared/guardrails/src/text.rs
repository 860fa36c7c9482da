//! Text that is only partly known before a command runs, and word lists.
//!
//! Values are plain strings in which a Unicode noncharacter stands for each unknown stretch and says
//! where it comes from. So they survive variables, pipes and being parsed again by `bash -c`.

/// A variable that the call itself does not set.
pub const UNSET: &str = "\u{FDD0}";
/// What some program prints.
pub const OPAQUE: &str = "\u{FDD1}";
/// Text that was downloaded or decoded.
pub const FETCHED: &str = "\u{FDD2}";
/// A credential.
pub const SECRET: &str = "\u{FDD3}";
/// The name of some, but not every, entry of a directory. Unlike the others, it is never empty.
pub const ENTRY: &str = "\u{FDD4}";
/// Separates the elements of an array, which are separate words even inside quotes.
pub const FIELD: &str = "\u{FDD5}";

pub fn is_unknown(c: char) -> bool {
    ('\u{FDD0}'..='\u{FDD3}').contains(&c)
}

/// For people: each stand-in becomes an ellipsis.
pub fn readable(text: &str) -> String {
    text.replace(|c| ('\u{FDD0}'..='\u{FDEF}').contains(&c), "…")
}

/// Whether a word is in a list that is separated by blanks.
pub fn listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}

/// Like [`listed`], for a list of globs.
pub fn listed_glob(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace()
        .any(|entry| crate::glob::name(entry, word))
}

pub fn base_name(path: &str) -> &str {
    path.trim_end_matches('/')
        .rsplit('/')
        .next()
        .unwrap_or(path)
}

pub fn extension(path: &str) -> &str {
    base_name(path)
        .rsplit_once('.')
        .map_or("", |(_, extension)| extension)
}

/// A path as seen from a directory. One that starts with an unknown value may be absolute.
pub fn join(directory: &str, path: &str) -> String {
    if path.starts_with('/') || path.starts_with(is_unknown) {
        path.to_owned()
    } else {
        format!("{directory}/{path}")
    }
}

/// For paths that no shell has expanded.
pub fn expand_home(path: &str, home: &str) -> String {
    ["~", "$HOME", "${HOME}"]
        .iter()
        .find_map(|prefix| {
            path.strip_prefix(prefix)
                .filter(|rest| rest.is_empty() || rest.starts_with('/'))
        })
        .map_or_else(|| path.to_owned(), |rest| format!("{home}{rest}"))
}

/// Whether the name of a variable or a setting says that its value is a credential.
pub fn names_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    listed_glob(
        "*token *secret *password *passwd *_pass *_pwd *passphrase *api_key *apikey *access_key *secret_key* \
         *private_key *_pat *signing_key *encryption_key *master_key *license_key *role_key stripe*_key \
         database_url *_database_url *connection_string",
        &name,
    )
}

/// Turns the common backslash escapes of `printf`, `echo -e` and `$'…'` into their characters.
pub fn unescape(text: &str) -> String {
    let mut plain = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        plain.push(match (c, if c == '\\' { chars.next() } else { None }) {
            (_, Some('n' | '0')) => '\n',
            (_, Some('t')) => '\t',
            (_, Some(escaped)) => escaped,
            (c, None) => c,
        });
    }
    plain
}
