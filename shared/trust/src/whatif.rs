//! Offline questions to the resolver, in the JSON of `paddock policy resolve` and `policy admit`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Binding, CompanyId, Denial, EnvOwner, EnvValue, EnvVar, Layer, Lineage, Rank, Resolution,
    Runtime, SecretId, Source, parse_document,
};

/// One line of a batch. Unknown fields are ignored, so that a line can carry its own expectation.
#[derive(Debug, Deserialize)]
pub struct Question {
    company_id: CompanyId,
    #[serde(default)]
    agent: Value,
    #[serde(default)]
    project: Value,
    #[serde(default)]
    issue: Value,
    #[serde(default)]
    run: Value,
    source_company_ids: Option<BTreeMap<String, Option<CompanyId>>>,
    probes: Option<Vec<Lineage>>,
    runtime: Option<DescribedRuntime>,
}

/// How a question says that its run would be started.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct DescribedRuntime {
    isolated_workspaces_enabled: Value,
    workspace_mode: Value,
    driver: Value,
    issue: Option<Lineage>,
    runtime_service_count: Option<usize>,
    env: Option<BTreeMap<EnvOwner, Option<BTreeMap<String, Variable>>>>,
    bindings: Option<Vec<Binding>>,
}

#[derive(Debug, Deserialize)]
#[serde(
    untagged,
    expecting = "an environment value must be a string, a `plain` value or a `secret_ref`"
)]
enum Variable {
    Text(String),
    Typed(TypedVariable),
}

#[derive(Debug, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
enum TypedVariable {
    Plain { value: String },
    SecretRef { secret_id: SecretId },
}

impl From<Variable> for EnvValue {
    fn from(variable: Variable) -> Self {
        match variable {
            Variable::Text(value) => Self::Inline(value),
            Variable::Typed(TypedVariable::Plain { value }) => Self::Inline(value),
            Variable::Typed(TypedVariable::SecretRef { secret_id }) => Self::Secret(secret_id),
        }
    }
}

impl Question {
    pub fn resolve(self) -> Value {
        let resolution = self.resolution();
        let inside: Vec<_> = self
            .probes
            .iter()
            .flatten()
            .map(|p| resolution.is_inside(self.company_id, p))
            .collect();
        match resolution {
            Resolution::Standard => json!({"kind": "standard", "inside": inside}),
            Resolution::Denied(Denial { reason, source }) => json!({
                "kind": "denied",
                "inside": inside,
                "reason": reason,
                "source": source.map(|source| source.rank),
            }),
            Resolution::Contained(granted) => json!({
                "kind": "low_trust_review",
                "inside": inside,
                "secret_bindings": granted.bindings,
                "tool_classes": granted.tool_classes,
                "agent_ids": granted.agents,
            }),
        }
    }

    pub fn admit(self) -> Value {
        let resolution = self.resolution();
        let violations = crate::admit(
            self.company_id,
            &resolution,
            &self.runtime.unwrap_or_default().into(),
        );
        let reasons: Vec<_> = violations
            .iter()
            .map(|violation| violation.reason)
            .collect();
        match reasons.first() {
            None => json!({"admitted": true, "violations": reasons}),
            Some(reason) => json!({"admitted": false, "violations": reasons, "reason": reason}),
        }
    }

    fn resolution(&self) -> Resolution {
        let documents = [
            (Rank::Agent, &self.agent),
            (Rank::Project, &self.project),
            (Rank::Issue, &self.issue),
            (Rank::Run, &self.run),
        ];
        let mut policies = Vec::new();
        for (rank, document) in documents {
            let source = Source { rank, id: None };
            match parse_document(document) {
                Ok(parsed) => policies.push((source, parsed.policy)),
                Err(error) => {
                    return Resolution::Denied(Denial {
                        reason: error.reason,
                        source: Some(source),
                    });
                }
            }
        }
        let owner = |rank: Rank| *self.source_company_ids.as_ref()?.get(&rank.to_string())?;
        let layers: Vec<_> = policies
            .iter()
            .map(|(source, policy)| Layer::Document {
                source: *source,
                owner: owner(source.rank).unwrap_or(self.company_id),
                policy,
            })
            .collect();
        crate::resolve(self.company_id, &layers)
    }
}

impl From<DescribedRuntime> for Runtime {
    fn from(described: DescribedRuntime) -> Self {
        let mut env = Vec::new();
        for (owner, variables) in described.env.unwrap_or_default() {
            for (name, variable) in variables.unwrap_or_default() {
                let value = variable.into();
                env.push(EnvVar { owner, name, value });
            }
        }
        Self {
            can_isolate: described.isolated_workspaces_enabled == true,
            isolated_workspace: described.workspace_mode == "isolated_workspace",
            sandboxed: described.driver == "sandbox",
            issue: described.issue,
            env,
            bindings: described.bindings.unwrap_or_default(),
            runtime_services: described.runtime_service_count.unwrap_or_default(),
            distrusted: false,
        }
    }
}
