//! Reads what a commit's `.gitmodules` declares.

use std::collections::BTreeMap;

use crate::git::Git;

/// One section of `.gitmodules`.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Declaration {
    pub name: String,
    pub path: String,
    pub url: String,
    /// Whether it has `update = none`, with which git does not check it out either.
    pub is_disabled: bool,
}

/// The submodules that `commit` declares. There are none if git cannot read its `.gitmodules`.
pub(super) async fn read(git: &Git, commit: &str) -> Vec<Declaration> {
    let blob = format!("--blob={commit}:.gitmodules");
    let arguments = ["config", &blob, "--no-includes", "--null", "--list"];
    parse(&git.text(&arguments).await.unwrap_or_default())
}

/// Each record is a key, a newline and a value.
fn parse(listing: &str) -> Vec<Declaration> {
    let mut by_name: BTreeMap<&str, Declaration> = BTreeMap::new();
    for record in listing.split('\0') {
        let (key, value) = record.split_once('\n').unwrap_or_default();
        let key = key.strip_prefix("submodule.").unwrap_or_default();
        let Some((name, setting)) = key.rsplit_once('.') else {
            continue;
        };
        let declaration = by_name.entry(name).or_default();
        declaration.name = name.into();
        match setting {
            "path" => declaration.path = value.into(),
            "url" => declaration.url = value.into(),
            "update" => declaration.is_disabled = value == "none",
            _ => {}
        }
    }
    by_name.into_values().filter(is_usable).collect()
}

fn is_usable(declaration: &Declaration) -> bool {
    let Declaration {
        name, path, url, ..
    } = declaration;
    let is_plain = |text: &str| !text.is_empty() && !text.contains(char::is_control);
    // The name and the path are looked for below the user's repository.
    let stays_below = |text: &str| text.split('/').all(|part| !matches!(part, "" | ".."));
    is_plain(url) && is_plain(path) && stays_below(path) && stays_below(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_needs_a_url_and_may_not_lead_elsewhere() {
        let listing = "submodule.a.b.path\nlib\0submodule.a.b.url\n../lib\0\
                       submodule.../up.path\nup\0submodule.../up.url\n../up\0\
                       submodule.bare.path\nbare\0other.key\0";
        let expected = Declaration {
            name: "a.b".into(),
            path: "lib".into(),
            url: "../lib".into(),
            is_disabled: false,
        };
        assert_eq!(parse(listing), [expected]);
    }
}
