//! What a session could reach. A resumed session gets that again, whatever the defaults are by then.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf, absolute},
};

use anyhow::{Result, bail, ensure};
use paddock_api::{common::Preset, runs::Run};
use paddock_launch::{InjectedSecret, RunRequest, Work};
use serde::{Deserialize, Serialize};

use crate::commands::run::SandboxArgs;

/// Paths are kept as `OsString`, because serde refuses a `PathBuf` that is not UTF-8.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grants {
    project: Option<String>,
    parent: Option<String>,
    tool_classes: Vec<String>,
    bindings: Vec<String>,
    /// The name of each variable's secret.
    secrets: BTreeMap<String, String>,
    egress: Vec<String>,
    private_hosts: Vec<String>,
    model_features: Vec<String>,
    mounts: Vec<OsString>,
    mcp_file: Option<OsString>,
    /// The file may be in the repository, and so be changed by the session's own patch.
    mcp_digest: Option<String>,
}

impl Grants {
    pub fn of(request: &RunRequest, args: &SandboxArgs) -> Self {
        let sandbox = &request.sandbox;
        let mut grants = Self {
            egress: sandbox.egress.clone(),
            private_hosts: sandbox.private_hosts.clone(),
            model_features: sandbox.model_features.clone(),
            mounts: sandbox.mounts.iter().map(|path| anchored(path)).collect(),
            mcp_file: args.mcp.as_deref().map(anchored),
            mcp_digest: args.mcp.as_deref().and_then(digest_of),
            ..Self::default()
        };
        for secret in &request.secrets {
            let variable = secret.variable.clone();
            grants.secrets.insert(variable, secret.secret_id.clone());
        }
        if let Work::NewIssue(issue) = &request.work {
            grants.project.clone_from(&issue.project_id);
            grants.parent.clone_from(&issue.parent_id);
            grants.tool_classes.clone_from(&issue.tool_classes);
            grants.bindings.clone_from(&issue.bindings);
        }
        grants
    }

    /// It is an error if the file is no longer what the session had.
    pub fn mcp_file(&self) -> Result<Option<PathBuf>> {
        let Some(path) = self.mcp_file.clone().map(PathBuf::from) else {
            return Ok(None);
        };
        ensure!(
            self.mcp_digest.is_some() && digest_of(&path) == self.mcp_digest,
            "`{}` has changed since that conversation; restore it, or start a new session",
            path.display()
        );
        Ok(Some(path))
    }

    /// Gives `request` exactly these grants, and the preset and the taint that the server has on
    /// record for the `earlier` run.
    pub fn restore(self, earlier: &Run, request: &mut RunRequest) -> Result<()> {
        let Work::NewIssue(issue) = &mut request.work else {
            bail!("a resumed session needs an issue of its own");
        };
        issue.preset = match earlier.preset() {
            Preset::Standard => Preset::Standard,
            _ => Preset::LowTrustReview,
        };
        request.tainted = earlier.tainted;

        issue.project_id = self.project;
        issue.parent_id = self.parent;
        issue.tool_classes = self.tool_classes;
        issue.bindings = self.bindings;
        request.sandbox.egress = self.egress;
        request.sandbox.private_hosts = self.private_hosts;
        request.sandbox.model_features = self.model_features;
        request.sandbox.mounts = self.mounts.into_iter().map(PathBuf::from).collect();
        request.secrets.clear();
        // A tainted run with no boundary would be refused if it asked for a secret's value.
        if earlier.tainted && earlier.preset() == Preset::Standard {
            return Ok(());
        }
        for (variable, secret_id) in self.secrets {
            request.secrets.push(InjectedSecret {
                variable,
                secret_id,
            });
        }
        Ok(())
    }
}

/// The path as it means the same in any directory.
fn anchored(path: &Path) -> OsString {
    absolute(path).unwrap_or_else(|_| path.into()).into()
}

fn digest_of(file: &Path) -> Option<String> {
    let content = std::fs::read(file).ok()?;
    Some(hex::encode(paddock_keys::digest(&[&content])))
}
