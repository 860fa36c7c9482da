//! The recipes for uv and pip.

use toml_edit::{DocumentMut, Item};

use super::{Project, Recipe};

const PIP: &str = ".venv/bin/pip install --disable-pip-version-check";

/// The usual names of the extra or the group that the tests need, the likeliest first.
const TEST_SETS: [&str; 4] = ["test", "tests", "testing", "dev"];
/// The usual files of what the tests need, the likeliest first.
const TEST_REQUIREMENTS: [&str; 8] = [
    "test-requirements.txt",
    "requirements-test.txt",
    "requirements_test.txt",
    "requirements/test.txt",
    "requirements-dev.txt",
    "requirements_dev.txt",
    "dev-requirements.txt",
    "requirements/dev.txt",
];

/// What a `pyproject.toml` declares.
struct Manifest {
    /// Whether the project can be installed. Many have the file only for their tools' settings.
    is_package: bool,
    extra: Option<&'static str>,
    group: Option<&'static str>,
}

pub fn recipe(project: &Project<'_>) -> Option<Recipe> {
    let manifest = Manifest::read(project);
    if project.has("uv.lock") && (project.is_installed)("uv") {
        return Some(with_uv(project, &manifest));
    }
    let is_python = manifest.is_package || project.has("requirements.txt");
    is_python.then(|| with_pip(project, &manifest))
}

impl Manifest {
    fn read(project: &Project<'_>) -> Self {
        let document: DocumentMut = project.read("pyproject.toml").parse().unwrap_or_default();
        let package = document.get("project");
        Self {
            is_package: package.is_some()
                || document.contains_key("build-system")
                || project.has("setup.py"),
            extra: test_set(package.and_then(|package| package.get("optional-dependencies"))),
            group: test_set(document.get("dependency-groups")),
        }
    }
}

fn test_set(sets: Option<&Item>) -> Option<&'static str> {
    let sets = sets?;
    TEST_SETS.into_iter().find(|name| sets.get(name).is_some())
}

fn with_uv(project: &Project<'_>, manifest: &Manifest) -> Recipe {
    let mut sync = String::from("uv sync --frozen");
    if let Some(extra) = manifest.extra {
        sync += &format!(" --extra {extra}");
    }
    if let Some(group) = manifest.group {
        sync += &format!(" --group {group}");
    }
    let mut setup = vec![sync];
    if !project.read("uv.lock").contains("name = \"pytest\"") {
        setup.push("uv pip install pytest".into());
    }
    Recipe {
        tool: "uv",
        program: "uv",
        registry: "pypi",
        setup,
        test: Some(format!("uv run --no-sync {}", pytest(project))),
    }
}

fn with_pip(project: &Project<'_>, manifest: &Manifest) -> Recipe {
    let mut setup = vec!["python3 -m venv .venv".to_owned()];
    if project.has("requirements.txt") {
        setup.push(format!("{PIP} -r requirements.txt"));
    }
    if let Some(file) = TEST_REQUIREMENTS.into_iter().find(|file| project.has(file)) {
        setup.push(format!("{PIP} -r {file}"));
    }
    if let Some(group) = manifest.group {
        // Older versions do not know groups.
        setup.push(format!("{PIP} --upgrade pip"));
        setup.push(format!("{PIP} --group {group}"));
    }
    // The project comes last, and as a link to the workspace. Otherwise the tests would import a
    // copy from before the change.
    setup.push(match (manifest.is_package, manifest.extra) {
        (true, Some(extra)) => format!("{PIP} pytest --editable '.[{extra}]'"),
        (true, None) => format!("{PIP} pytest --editable ."),
        (false, _) => format!("{PIP} pytest"),
    });
    Recipe {
        tool: "pip",
        program: "python3",
        registry: "pypi",
        setup,
        test: Some(format!(".venv/bin/python -m {}", pytest(project))),
    }
}

/// Left to itself, pytest would also collect the tests of each submodule, which is another project.
fn pytest(project: &Project<'_>) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    let mut command = String::from("pytest");
    for path in project.submodules {
        if path.chars().all(is_plain) {
            command += &format!(" --ignore={path}");
        }
    }
    command
}
