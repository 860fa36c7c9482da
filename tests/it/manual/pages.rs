//! Finds the pages of the manual, and the links and examples in them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::rig::ROOT;

/// One Markdown file of the manual.
pub struct Page {
    pub path: PathBuf,
    pub text: String,
}

impl Page {
    /// Reads a page. A relative path starts at the repository's root.
    pub fn read(path: impl AsRef<Path>) -> Self {
        let path = Path::new(ROOT).join(path);
        let text = fs::read_to_string(&path).unwrap();
        Self { path, text }
    }

    /// Reads every page under `docs/`, and the pages at the repository's root.
    pub fn all() -> Vec<Self> {
        let mut paths = markdown_files(&Path::new(ROOT).join("docs"));
        for name in [
            "README.md",
            "CHANGELOG.md",
            "CONTRIBUTING.md",
            "SECURITY.md",
        ] {
            paths.push(name.into());
        }
        paths.into_iter().map(Self::read).collect()
    }

    /// The file's name without `.md`, by which `scenes.sh` and `PADDOCK_TEST_PAGE` know the page.
    pub fn name(&self) -> &str {
        self.path.file_stem().unwrap().to_str().unwrap()
    }

    /// The content of each fenced code block in the given language.
    pub fn code_blocks(&self, language: &str) -> Vec<&str> {
        self.between(&format!("```{language}\n"), "```")
    }

    /// The target of each link and image, except for those on other sites.
    pub fn local_links(&self) -> Vec<&str> {
        let mut links = self.between("](", ")");
        links.retain(|link| !link.contains("://"));
        links
    }

    /// Whether a link to `#anchor` leads to one of the page's headings.
    pub fn has_anchor(&self, anchor: &str) -> bool {
        self.text
            .lines()
            .filter(|line| line.starts_with('#'))
            .any(|heading| anchor_of(heading) == anchor)
    }

    fn between(&self, start: &str, end: &str) -> Vec<&str> {
        self.text
            .split(start)
            .skip(1)
            .filter_map(|rest| rest.split(end).next())
            .collect()
    }
}

fn markdown_files(directory: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(markdown_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "md") {
            files.push(path);
        }
    }
    files
}

/// The anchor that a Markdown renderer gives to a heading line.
fn anchor_of(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase();
    let is_punctuation = |c: char| !c.is_alphanumeric() && c != ' ' && c != '-';
    title.replace(is_punctuation, "").replace(' ', "-")
}
