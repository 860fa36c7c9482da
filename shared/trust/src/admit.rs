//! The conditions that must all hold before a run starts.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::{
    BindingId, CompanyId, Lineage, RUNTIME_MANAGE, Reason, Resolution, SecretId,
    own_database::is_outside_credential,
};

/// Whose configuration a variable or a binding belongs to.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, Serialize, Deserialize,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum EnvOwner {
    Agent,
    Project,
    Environment,
    Routine,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EnvValue {
    Inline(String),
    Secret(SecretId),
}

#[derive(Clone, Debug)]
pub struct EnvVar {
    pub owner: EnvOwner,
    pub name: String,
    pub value: EnvValue,
}

/// A binding that injects a secret.
#[derive(Clone, Debug, Deserialize)]
pub struct Binding {
    pub id: BindingId,
    #[serde(rename = "secret_id")]
    pub secret: SecretId,
    #[serde(rename = "target_type")]
    pub owner: EnvOwner,
    /// `env.NAME`.
    pub config_path: String,
}

/// How a run would be started. The runner states these facts; an agent's word counts for nothing.
#[derive(Clone, Debug, Default)]
pub struct Runtime {
    pub can_isolate: bool,
    pub isolated_workspace: bool,
    pub sandboxed: bool,
    pub issue: Option<Lineage>,
    pub env: Vec<EnvVar>,
    pub bindings: Vec<Binding>,
    pub runtime_services: usize,
    /// The run is tainted or is a skill test, so it gets only what a boundary grants by name.
    pub distrusted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub reason: Reason,
    /// What is wrong and how to put it right. It names variables and never shows a value.
    pub detail: String,
}

impl Runtime {
    /// The bindings that let `var` have its secret.
    pub fn bindings_for<'a>(&'a self, var: &'a EnvVar) -> impl Iterator<Item = &'a Binding> {
        self.bindings.iter().filter(move |binding| {
            var.value == EnvValue::Secret(binding.secret)
                && binding.owner == var.owner
                && binding.config_path.strip_prefix("env.") == Some(&var.name)
        })
    }

    fn names(&self, is_at_fault: impl Fn(&EnvVar) -> bool) -> String {
        let names: Vec<_> = self
            .env
            .iter()
            .filter(|var| is_at_fault(var))
            .map(|var| var.name.as_str())
            .collect();
        names.join(", ")
    }
}

/// Returns every condition that fails, each once and in a fixed order. If there are none, the run
/// may start.
pub fn admit(company: CompanyId, resolution: &Resolution, runtime: &Runtime) -> Vec<Violation> {
    if let Resolution::Denied(denial) = resolution {
        let refusal = denial.refusal();
        return vec![Violation {
            reason: refusal.reason,
            detail: format!("{}: {}", refusal.rule, refusal.next),
        }];
    }
    let containment = resolution.containment();
    let contained = containment.is_some();
    let is_granted = |binding: &Binding| {
        containment.map_or(!runtime.distrusted, |c| c.bindings.contains(&binding.id))
    };

    let inside = runtime
        .issue
        .as_ref()
        .is_some_and(|issue| resolution.is_inside(company, issue));
    let sensitive = runtime.names(|var| match &var.value {
        EnvValue::Inline(value) => {
            contained && is_outside_credential(&var.name, value, &runtime.env)
        }
        EnvValue::Secret(_) => false,
    });
    let is_bound = |var: &EnvVar| runtime.bindings_for(var).next().is_some();
    let unbound = runtime.names(|var| matches!(var.value, EnvValue::Secret(_)) && !is_bound(var));
    let ungranted =
        runtime.names(|var| is_bound(var) && !runtime.bindings_for(var).all(is_granted));
    let may_manage = containment.is_none_or(|c| c.tool_classes.contains(RUNTIME_MANAGE));

    let mut violations = Vec::new();
    let mut violate = |reason, detail: &str| {
        let detail = detail.to_owned();
        violations.push(Violation { reason, detail });
    };
    if contained && !runtime.can_isolate {
        violate(
            Reason::LowTrustIsolationUnavailable,
            "the runner cannot isolate workspaces: run `paddock doctor` on its host",
        );
    }
    if contained && !runtime.isolated_workspace {
        violate(
            Reason::LowTrustRequiresIsolatedWorkspace,
            "a contained run needs a private workspace: use the mode `isolated_workspace`",
        );
    }
    if contained && !inside {
        violate(
            Reason::LowTrustBoundaryMismatch,
            "the run's issue is not inside its boundary: see `paddock policy explain`",
        );
    }
    if contained && !runtime.sandboxed {
        violate(
            Reason::LowTrustRequiresSandboxEnvironment,
            "a contained run needs the `sandbox` driver: start it with `paddock run`",
        );
    }
    if !sensitive.is_empty() {
        let detail = format!(
            "{sensitive} looks like a credential: store it with `paddock secret create NAME`, \
             then pass `--secret VARIABLE=NAME` or declare a binding"
        );
        violate(Reason::LowTrustInlineSensitiveEnvDenied, &detail);
    }
    if !unbound.is_empty() {
        let detail = format!(
            "no binding injects {unbound}: add one with `paddock binding create --env VARIABLE`"
        );
        violate(Reason::SecretBindingMissing, &detail);
    }
    if !ungranted.is_empty() {
        let detail = format!(
            "the binding for {ungranted} is not granted: list it in `allowedSecretBindingIds`"
        );
        violate(Reason::BindingNotAllowed, &detail);
    }
    if runtime.runtime_services > 0 && !may_manage {
        let detail = format!(
            "the run has runtime services: list `{RUNTIME_MANAGE}` in `allowedToolClasses`"
        );
        violate(Reason::LowTrustRuntimeServicesDenied, &detail);
    }
    violations
}
