//! Collects what a run was refused, from the gateway, the API and the step gate.

use paddock_api::{
    field::given,
    gate::{GATEWAY_ACTIONS, MODEL_TOOL, WRITE_TOOL},
    runs::StepState,
};
use paddock_gateway::Blocked;
use paddock_trust::Reason;

use super::Summary;

impl Summary {
    /// Each kind of refusal once, with its count. The details are untrusted.
    pub fn blocked(&self) -> Vec<Blocked> {
        let mut all = self.refused_by_gateway.clone();
        // Where the gateway has given details, its entries in the records would only repeat them.
        let has_gateway_details = !all.is_empty();

        for refusal in self.run.iter().flat_map(|run| &run.refusals) {
            if has_gateway_details && GATEWAY_ACTIONS.contains(&refusal.action.as_str()) {
                continue;
            }
            let Ok(reason) = refusal.reason.parse::<Reason>() else {
                continue;
            };
            let action = given(&refusal.action).unwrap_or("an unknown method");
            let detail = format!("{action}: {}", reason.meaning());
            add(&mut all, reason, detail, refusal.count);
        }

        for step in &self.steps {
            if !matches!(step.state(), StepState::Denied | StepState::Stopped) {
                continue;
            }
            let tool = step.tool.clone().unwrap_or_default().text;
            if has_gateway_details && [MODEL_TOOL, WRITE_TOOL].contains(&tool.as_str()) {
                continue;
            }
            if let Some(ruling) = &step.ruling
                && let Ok(reason) = ruling.reason.parse()
            {
                add(&mut all, reason, format!("{tool}: {}", ruling.message), 1);
            }
        }
        all
    }
}

fn add(all: &mut Vec<Blocked>, reason: Reason, detail: String, count: u32) {
    let same = all
        .iter_mut()
        .find(|known| known.reason == reason && known.detail == detail);
    match same {
        Some(known) => known.count += count,
        None => all.push(Blocked {
            reason,
            detail,
            count,
        }),
    }
}
