//! A run's summary as JSON.

use anyhow::Result;
use paddock_api::{field::given, json, runs::StopReason};
use serde_json::{Map, Value, json};

use super::Summary;
use crate::failure;

impl Summary {
    pub fn json(&self) -> Result<Value> {
        let run = match &self.run {
            Some(run) => json::of(run)?,
            None => json!({
                "status": "failed",
                "stop_reason": StopReason::LaunchFailed.to_string(),
                "refusals": [],
            }),
        };
        let provenance = self.result.provenance.clone().unwrap_or_default();
        let patch_notes = self.result.patch_notes.clone().unwrap_or_default();
        let mut model_failures = Map::new();
        for failed in &self.result.model_failures {
            model_failures.insert(failed.failure.clone(), failed.count.into());
        }
        Ok(json!({
            "run_id": run["id"],
            "issue_id": run["issue_id"],
            "preset": run["preset"],
            "status": run["status"],
            "stop_reason": run["stop_reason"],
            "exit_code": run["exit_code"],
            "repository": given(&provenance.repository),
            "directory": given(&provenance.directory),
            "commit": given(&provenance.commit),
            "base": given(&provenance.base),
            "merge_base": given(&provenance.merge_base),
            "setup": self.result.setup.as_ref().map(json::of).transpose()?,
            "dependencies": self.result.dependencies.as_ref().map(json::of).transpose()?,
            "verdict": self.verdict_name(),
            "findings": self.findings.as_ref().map(json::of).transpose()?,
            "withheld_files": self.withheld_files,
            "refusals": run["refusals"],
            "blocked": self.blocked(),
            "cost": self.cost_as_json()?,
            "model_failures": model_failures,
            "patch": self.patch.as_ref().map(|path| path.to_string_lossy()),
            "patch_notes": json::of(&patch_notes)?,
            "warnings": self.warnings,
            "error": self.problem.as_ref().map(error_as_json),
        }))
    }

    /// Each total is what the gateway metered, or what the budget was charged if that is more.
    fn cost_as_json(&self) -> Result<Value> {
        let mut tokens = 0_u64;
        let mut models = Vec::new();
        for spend in &self.result.spend {
            tokens = tokens.saturating_add(spend.tokens);
            models.push(json::of(spend)?);
        }
        Ok(json!({
            "money_micros": self.metered_money().max(self.charged.money_micros),
            "tokens": tokens.max(self.charged.tokens),
            "models": models,
        }))
    }
}

fn error_as_json(problem: &anyhow::Error) -> Value {
    let api_error = failure::from_api(problem);
    let mut violations = Vec::new();
    if let Some(error) = &api_error {
        violations.extend(error.violations.iter().map(|violation| violation.reason));
    }
    json!({
        "reason": api_error.map(|error| error.reason),
        "message": failure::sentence(problem),
        "violations": violations,
    })
}
