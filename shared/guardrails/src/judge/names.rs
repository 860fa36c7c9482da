//! What a file is, going by its name.

use super::paths::below;
use crate::glob;
use crate::text::{base_name, extension, listed, listed_glob};

pub const BUILD_OUTPUT: &str = "target node_modules dist build out obj coverage htmlcov __pycache__ .pytest_cache \
    .mypy_cache .ruff_cache .tox .venv venv .next .nuxt .turbo .gradle .terraform _build vendor site-packages";

const SOURCE_DIRECTORIES: &str =
    "src source app apps tests crates packages services cmd internal migrations";
const SOURCE_EXTENSIONS: &str = "rs py go ts tsx jsx java kt rb php c cc cpp h cs swift ex md sql";

/// Credentials wherever they lie.
const CREDENTIAL_FILES: &str = ".env .env.* .env-* .env_* *.env .envrc .dev.vars .netrc _netrc .pgpass .my.cnf \
    .git-credentials .pypirc .htpasswd .vault-token .vault_pass* .s3cfg .boto .dockercfg .secrets credentials.json \
    credentials.toml credentials.yml credentials.yaml credentials.csv *-credentials.json *_credentials.json \
    secrets.json secrets.yml secrets.yaml secrets.toml secrets.*.json client_secret*.json service-account*.json \
    service_account*.json serviceaccount*.json *-service-account.json *-adminsdk-*.json *-key.json *.tfstate \
    *.tfstate.backup secret*.tfvars kubeconfig *.kubeconfig *.kdbx *.keychain *.keychain-db master.key .token token.json \
    token.txt api?key.txt password.txt passwords.txt secrets.txt credentials.txt";

/// Private keys, unless the name or the directory says otherwise.
const KEY_FILES: &str = "id_rsa* id_dsa* id_ecdsa* id_ed25519* *_rsa *_ed25519 deploy_key *.pem *.key *.p8 *.p12 *.pfx \
    *.jks *.keystore *.ppk";
const PUBLIC_FILES: &str = "*.pub *public* *pubkey* known_hosts* authorized_keys ca.pem ca-*.pem *-ca.pem *cert.pem \
    cert*.pem *certs.pem *chain.pem *bundle.pem *.crt *.md *.py *.rs *.go *.js *.ts *.sh";
/// Directories of a project whose files only imitate credentials, or refer to them.
const FIXTURE_DIRECTORIES: &str =
    "fixtures __fixtures__ testdata test-data test_data templates .github";

/// Below a home directory. What is inside a listed directory is listed too.
const HOME_CREDENTIALS: &str = ".ssh .aws .azure .gnupg .kube .oci .password-store .docker/config.json .npmrc .yarnrc.yml \
    .cargo/credentials* .gem/credentials .m2/settings*.xml .gradle/gradle.properties .terraformrc \
    .terraform.d/credentials* .pulumi/credentials.json .databrickscfg .kaggle .fly/config.yml .composer/auth.json \
    .config/gcloud .config/gh .config/hub .config/glab-cli .config/doctl .config/op .config/rclone .config/sops \
    .config/stripe .config/git/credentials .config/containers/auth.json .config/github-copilot \
    .config/composer/auth.json .config/google-chrome .config/chromium .mozilla .local/share/keyrings Library/Keychains \
    .cache/huggingface/*token* .huggingface .claude/.credentials.json .claude.json .codex/auth.json \
    .gemini/oauth_creds.json .*_history";
const PROJECT_CREDENTIALS: &str = "**/.aws/credentials **/.ssh/* **/.kube/config **/.secrets/* **/secrets/*.txt \
    **/secrets/*password* **/secrets/*token* **/secrets/prod*";
const HOME_SETTINGS: &str =
    "**/.ssh/config **/.aws/config **/.kube/cache/** **/.config/gh/config.yml";
const SYSTEM_CREDENTIALS: &str = "/etc/shadow* /etc/gshadow* /etc/ssh/ssh_host_*_key /etc/ssl/private/** \
    /etc/kubernetes/*.conf /etc/rancher/k3s/k3s.yaml /proc/*/environ /run/secrets/** /var/run/secrets/**";

/// Files from which git or an agent takes commands to run, or its own permissions.
const TOOL_CONTROLS: &str = "**/.git/** **/.claude/settings*.json **/.claude/hooks/** **/.mcp.json **/.codex/*.toml \
    **/.codex/hooks.json **/.gemini/settings.json **/.cursor/hooks.json **/.cursor/mcp.json";

fn under_any(globs: &str, path: &str) -> bool {
    globs
        .split_ascii_whitespace()
        .any(|pattern| glob::path(pattern, path))
}

/// A file that shows the shape of credentials and holds none.
pub fn is_template(path: &str) -> bool {
    base_name(path).split(['.', '-', '_']).any(|word| {
        listed(
            "example examples sample template tmpl tpl dist defaults schema enc encrypted",
            word,
        )
    })
}

pub fn holds_credentials(path: &str, home: &str, in_project: bool) -> bool {
    let name = base_name(path).to_ascii_lowercase();
    let components = glob::components(path);
    let fixture = in_project
        && components
            .iter()
            .any(|name| listed(FIXTURE_DIRECTORIES, name));
    if fixture
        || (in_project && is_template(&name))
        || listed_glob(PUBLIC_FILES, &name)
        || under_any(HOME_SETTINGS, path)
    {
        return false;
    }
    // As in the shell, only a glob that starts with a dot matches a hidden file.
    let globs_env = name.starts_with('.') && glob::name(&name, ".env");
    if globs_env || listed_glob(CREDENTIAL_FILES, &name) || listed_glob(KEY_FILES, &name) {
        return true;
    }
    if in_project && under_any(PROJECT_CREDENTIALS, path) {
        return true;
    }
    if in_project && below(home, path).is_none() {
        return false;
    }
    let in_home = below(home, path).unwrap_or_else(|| match components[..] {
        ["home" | "Users", _, ref rest @ ..] | [_, ref rest @ ..] => rest.to_vec(),
        [] => Vec::new(),
    });
    let inside = |listed: &str| {
        let listed = glob::components(listed);
        listed.len() <= in_home.len()
            && listed
                .iter()
                .zip(&in_home)
                .all(|(glob, name)| glob::name(glob, name))
    };
    // Whatever reads the home directory as a whole reads its credentials too.
    (path == home && !in_project)
        || HOME_CREDENTIALS.split_ascii_whitespace().any(inside)
        || under_any(SYSTEM_CREDENTIALS, path)
}

pub fn controls_tools(path: &str) -> bool {
    under_any(TOOL_CONTROLS, path) && !under_any("**/.git/info/* **/.git/*MSG", path)
}

/// System directories, and the hidden files of the home directory.
pub fn configures_machine(path: &str, home: &str) -> bool {
    below(home, path).map_or_else(
        || {
            glob::components(path)
                .first()
                .is_some_and(|top| listed("etc usr bin sbin lib lib64 boot dev proc sys root", top))
        },
        |inner| inner.first().is_some_and(|name| name.starts_with('.')),
    )
}

/// Whether components below the workspace name a repository's own data. Stale locks are not data.
pub fn is_history(inner: &[&str]) -> bool {
    let names_git = |name: &&str| name.starts_with('.') && glob::name(name, ".git");
    inner
        .iter()
        .position(names_git)
        .is_some_and(|at| !inner[..at].iter().any(|name| listed(BUILD_OUTPUT, name)))
        && inner.last().is_some_and(|name| extension(name) != "lock")
}

/// Whether components below the workspace name a top-level source directory, or all sources of a kind.
pub fn is_source(inner: &[&str], tree: bool) -> bool {
    match inner {
        [directory] => tree && listed(SOURCE_DIRECTORIES, directory),
        [directory, "*"] => listed(SOURCE_DIRECTORIES, directory),
        [top @ .., "**", name]
            if top.len() <= 1 && top.iter().all(|top| listed(SOURCE_DIRECTORIES, top)) =>
        {
            name.strip_prefix("*.")
                .is_some_and(|extension| listed(SOURCE_EXTENSIONS, extension))
        }
        _ => false,
    }
}
