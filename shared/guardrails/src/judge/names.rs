//! Classifies a file by its name: credentials, source code, configuration or build output.

use super::paths::below;
use crate::glob;
use crate::text::{base_name, extension, in_glob_list, in_list};

/// Directories that a build or an installation can make again.
pub const BUILD_OUTPUT: &str = "target node_modules dist build out obj coverage htmlcov \
    __pycache__ .pytest_cache .mypy_cache .ruff_cache .tox .venv venv .next .nuxt .turbo .gradle \
    .terraform _build vendor site-packages";

const SOURCE_DIRECTORIES: &str =
    "src source app apps tests crates packages services cmd internal migrations";
const SOURCE_EXTENSIONS: &str = "rs py go ts tsx jsx java kt rb php c cc cpp h cs swift ex md sql";

/// Files that hold credentials, in any directory.
const CREDENTIAL_FILES: &str = ".env .env.* .env-* .env_* *.env .envrc .dev.vars .netrc _netrc \
    .pgpass .my.cnf .git-credentials .pypirc .htpasswd .vault-token .vault_pass* .s3cfg .boto \
    .dockercfg .secrets credentials.json credentials.toml credentials.yml credentials.yaml \
    credentials.csv *-credentials.json *_credentials.json secrets.json secrets.yml secrets.yaml \
    secrets.toml secrets.*.json client_secret*.json service-account*.json service_account*.json \
    serviceaccount*.json *-service-account.json *-adminsdk-*.json *-key.json *.tfstate \
    *.tfstate.backup secret*.tfvars kubeconfig *.kubeconfig *.kdbx *.keychain *.keychain-db \
    master.key .token token.json token.txt api?key.txt password.txt passwords.txt secrets.txt \
    credentials.txt";

/// Private keys, unless the name or the directory says otherwise.
const KEY_FILES: &str = "id_rsa* id_dsa* id_ecdsa* id_ed25519* *_rsa *_ed25519 deploy_key *.pem \
    *.key *.p8 *.p12 *.pfx *.jks *.keystore *.ppk";
const PUBLIC_FILES: &str = "*.pub *public* *pubkey* known_hosts* authorized_keys ca.pem ca-*.pem \
    *-ca.pem *cert.pem cert*.pem *certs.pem *chain.pem *bundle.pem *.crt *.md *.py *.rs *.go *.js \
    *.ts *.sh";
/// Directories of a project whose files only imitate credentials, or refer to them.
const FIXTURE_DIRECTORIES: &str =
    "fixtures __fixtures__ testdata test-data test_data templates .github";

/// Credentials below a home directory. Everything in a listed directory counts.
const HOME_CREDENTIALS: &str = ".ssh .aws .azure .gnupg .kube .oci .password-store \
    .docker/config.json .npmrc .yarnrc.yml .cargo/credentials* .gem/credentials .m2/settings*.xml \
    .gradle/gradle.properties .terraformrc .terraform.d/credentials* .pulumi/credentials.json \
    .databrickscfg .kaggle .fly/config.yml .composer/auth.json .config/gcloud .config/gh \
    .config/hub .config/glab-cli .config/doctl .config/op .config/rclone .config/sops \
    .config/stripe .config/git/credentials .config/containers/auth.json .config/github-copilot \
    .config/composer/auth.json .config/google-chrome .config/chromium .mozilla \
    .local/share/keyrings Library/Keychains .cache/huggingface/*token* .huggingface \
    .claude/.credentials.json .claude.json .codex/auth.json .gemini/oauth_creds.json \
    .pi/agent/auth.json .*_history";
const PROJECT_CREDENTIALS: &str = "**/.aws/credentials **/.ssh/* **/.kube/config **/.secrets/* \
    **/secrets/*.txt **/secrets/*password* **/secrets/*token* **/secrets/prod*";
/// Files among the credentials of a home directory that hold only settings.
const HOME_SETTINGS: &str =
    "**/.ssh/config **/.aws/config **/.kube/cache/** **/.config/gh/config.yml";
const SYSTEM_CREDENTIALS: &str = "/etc/shadow* /etc/gshadow* /etc/ssh/ssh_host_*_key \
    /etc/ssl/private/** /etc/kubernetes/*.conf /etc/rancher/k3s/k3s.yaml /proc/*/environ \
    /run/secrets/** /var/run/secrets/**";

/// Files from which git or an agent takes commands to run, or its own permissions.
const TOOL_CONTROLS: &str = "**/.git/** **/.claude/settings*.json **/.claude/hooks/** **/.mcp.json \
    **/.codex/*.toml **/.codex/hooks.json **/.gemini/settings.json **/.cursor/hooks.json \
    **/.cursor/mcp.json **/.pi/extensions/** **/.pi/agent/extensions/**";

fn matches_any_path(globs: &str, path: &str) -> bool {
    globs
        .split_ascii_whitespace()
        .any(|pattern| glob::matches_path(pattern, path))
}

/// Whether a file only shows the shape of credentials, as `.env.example` does.
pub fn is_template(path: &str) -> bool {
    const MARKERS: &str =
        "example examples sample template tmpl tpl dist defaults schema enc encrypted";
    base_name(path)
        .split(['.', '-', '_'])
        .any(|word| in_list(MARKERS, word))
}

/// Whether a file in the workspace or in a temporary directory holds credentials.
pub fn is_project_credential(path: &str, home: &str) -> bool {
    let name = base_name(path).to_ascii_lowercase();
    let is_fixture = glob::components(path)
        .iter()
        .any(|directory| in_list(FIXTURE_DIRECTORIES, directory));
    if is_fixture || is_template(&name) || is_public(path, &name) {
        return false;
    }
    if is_credential_name(&name) || matches_any_path(PROJECT_CREDENTIALS, path) {
        return true;
    }
    below(home, path).is_some() && is_in_credential_store(path, home)
}

/// Whether a file outside the workspace and the temporary directories holds credentials.
pub fn is_machine_credential(path: &str, home: &str) -> bool {
    let name = base_name(path).to_ascii_lowercase();
    if is_public(path, &name) {
        return false;
    }
    // Whatever reads the home directory as a whole reads its credentials too.
    is_credential_name(&name) || path == home || is_in_credential_store(path, home)
}

fn is_public(path: &str, lowercase_name: &str) -> bool {
    in_glob_list(PUBLIC_FILES, lowercase_name) || matches_any_path(HOME_SETTINGS, path)
}

fn is_credential_name(name: &str) -> bool {
    may_match_hidden(name, ".env")
        || in_glob_list(CREDENTIAL_FILES, name)
        || in_glob_list(KEY_FILES, name)
}

/// Whether a name, which may be a glob, matches a hidden file. As in the shell, only a glob that
/// starts with a dot does.
fn may_match_hidden(name: &str, hidden_file: &str) -> bool {
    name.starts_with('.') && glob::matches_name(name, hidden_file)
}

/// Whether a path is where a user's tools or the system keep credentials.
fn is_in_credential_store(path: &str, home: &str) -> bool {
    let in_home = components_below_any_home(path, home);
    let in_home_store = HOME_CREDENTIALS
        .split_ascii_whitespace()
        .any(|store| starts_with_globs(&in_home, store));
    in_home_store || matches_any_path(SYSTEM_CREDENTIALS, path)
}

/// The components of a path below this user's home directory, or below what may be another's.
fn components_below_any_home<'a>(path: &'a str, home: &str) -> Vec<&'a str> {
    if let Some(inner) = below(home, path) {
        return inner;
    }
    match &glob::components(path)[..] {
        ["home" | "Users", _, rest @ ..] | [_, rest @ ..] => rest.to_vec(),
        [] => Vec::new(),
    }
}

fn starts_with_globs(components: &[&str], prefix: &str) -> bool {
    let globs = glob::components(prefix);
    let mut pairs = globs.iter().zip(components);
    globs.len() <= components.len() && pairs.all(|(glob, name)| glob::matches_name(glob, name))
}

/// Whether git or a coding agent takes commands or permissions from this file.
pub fn controls_tools(path: &str) -> bool {
    matches_any_path(TOOL_CONTROLS, path) && !matches_any_path("**/.git/info/* **/.git/*MSG", path)
}

/// Whether a path is in a system directory, or among the hidden files of the home directory.
pub fn configures_machine(path: &str, home: &str) -> bool {
    if let Some(inner) = below(home, path) {
        return inner.first().is_some_and(|name| name.starts_with('.'));
    }
    glob::components(path)
        .first()
        .is_some_and(|top| in_list("etc usr bin sbin lib lib64 boot dev proc sys root", top))
}

/// Whether components below the workspace name a repository's own data. Stale locks are not data.
pub fn is_git_data(inner: &[&str]) -> bool {
    let Some(git_at) = inner.iter().position(|name| may_match_hidden(name, ".git")) else {
        return false;
    };
    let in_build_output = inner[..git_at]
        .iter()
        .any(|name| in_list(BUILD_OUTPUT, name));
    let is_lock = inner.last().is_some_and(|name| extension(name) == "lock");
    !in_build_output && !is_lock
}

/// Whether components below the workspace name a top-level source directory.
pub fn is_source_directory(inner: &[&str]) -> bool {
    matches!(inner, [directory] if in_list(SOURCE_DIRECTORIES, directory))
}

/// Whether components below the workspace are a glob for everything in a top-level source
/// directory, or for all source files of one language.
pub fn is_source_glob(inner: &[&str]) -> bool {
    match inner {
        [directory, "*"] => in_list(SOURCE_DIRECTORIES, directory),
        ["**", name] => is_source_extension_glob(name),
        [directory, "**", name] => {
            in_list(SOURCE_DIRECTORIES, directory) && is_source_extension_glob(name)
        }
        _ => false,
    }
}

fn is_source_extension_glob(name: &str) -> bool {
    name.strip_prefix("*.")
        .is_some_and(|extension| in_list(SOURCE_EXTENSIONS, extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_data_excludes_locks_and_the_repositories_of_dependencies() {
        assert!(is_git_data(&[".git", "objects"]));
        assert!(is_git_data(&["api", ".git"]));
        assert!(!is_git_data(&[".git", "index.lock"]));
        assert!(!is_git_data(&["lib", "site-packages", "a", ".git"]));
    }

    #[test]
    fn a_template_is_harmless_only_in_a_project() {
        assert!(is_project_credential("/w/.env", "/home/dev"));
        assert!(!is_project_credential("/w/.env.example", "/home/dev"));
        assert!(is_machine_credential("/srv/.env.example", "/home/dev"));
    }
}
