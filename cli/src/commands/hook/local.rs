//! Judges a call by guardrails alone, for an agent on the host that is in no run.

use anyhow::Result;
use paddock_agents::{
    Client,
    hook::{Answer, Call, Use},
};
use paddock_api::policy::Guardrail;
use paddock_guardrails::{self as guardrails, Context, Decision, RealLinks};
use paddock_store::Location;

use crate::{data_dir::Part, session::Options};

/// Those in the data directory, if there is one.
pub async fn declared(options: &Options) -> Result<Vec<Guardrail>> {
    let Some(data) = options
        .data_dir()
        .ok()
        .filter(|data| data.must_exist().is_ok())
    else {
        return Ok(Vec::new());
    };
    let location = Location::Sqlite(data.path().join(Part::Db.as_ref()));
    paddock_policy::operators_guardrails(&location)
        .await
        .map_err(|cause| data.unusable(&cause))
}

pub fn judge(client: Client, call: &Call, declared: &[Guardrail]) -> Answer {
    let (place, rules): (_, Vec<_>) = (&call.place, declared.iter().map(Into::into).collect());
    let context = Context {
        cwd: &place.cwd,
        workspace: &place.workspace,
        home: &place.home,
        sandboxed: false,
        links: Some(&RealLinks),
    };
    let calls = match &call.does {
        Use::Shell(script) => vec![guardrails::Call::Shell(script)],
        Use::Read(paths) => paths
            .iter()
            .map(|path| guardrails::Call::Read(path))
            .collect(),
        Use::Write(paths) => paths
            .iter()
            .map(|path| guardrails::Call::Write(path))
            .collect(),
        Use::Think | Use::Paddocks | Use::Other => Vec::new(),
    };
    let strictest = calls
        .into_iter()
        .map(|call| guardrails::check(call, &context, &rules))
        .max_by_key(|verdict| verdict.decision);
    let Some((decision, found)) =
        strictest.and_then(|verdict| Some((verdict.decision, verdict.finding?)))
    else {
        return Answer::NoObjection;
    };
    let why = format!(
        "`{}` {} ({})",
        paddock_text::inert_line(&found.part),
        found.reason,
        found.rule
    );
    match decision {
        Decision::Confirm if client.can_ask() => Answer::Ask(why),
        Decision::Confirm => Answer::Deny(format!(
            "{why}. That needs a person, so ask the user to do it, and try no other way"
        )),
        _ => Answer::Deny(why),
    }
}
