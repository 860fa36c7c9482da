//! Fetches what policy says of a run's tools, and judges proposed steps by it.

use std::sync::Arc;

use paddock_api::{
    Error, Result, Time,
    policy::{DescribeToolsRequest, DescribeToolsResponse as Catalog},
};
use paddock_guard::{Call, Fact, FactCache, Permit};
use paddock_trust::{AnyId, Standing, table::TakeStep};
use prost::Message;

use crate::{
    rules::steps::{
        Proposal,
        judge::{Judgement, judge},
    },
    usecases::context::Context,
};

pub type ToolCache = FactCache<ToolCacheKey, Arc<Catalog>>;

#[derive(PartialEq, Eq, Hash)]
pub struct ToolCacheKey {
    run: AnyId,
    tool_names: Vec<String>,
}

/// A judgement for each of `proposals`, in order.
pub async fn judge_all(
    context: &Context,
    cache: &ToolCache,
    call: &Call,
    permit: &Permit<TakeStep>,
    proposals: &[Arc<Proposal>],
) -> Result<Vec<Judgement>> {
    let tool_names: Vec<_> = proposals
        .iter()
        .map(|proposal| proposal.asked.tool.clone())
        .collect();
    let key = ToolCacheKey {
        run: permit.actor().id,
        tool_names: tool_names.clone(),
    };
    let fetch = fetch_catalog(context, call, permit, tool_names);
    let catalog = permit.cached(cache, key, fetch).await?;

    let parses_shell = catalog
        .tools
        .iter()
        .any(|tool| !tool.shell_argument.is_empty());
    if !parses_shell {
        return Ok(judge_each(proposals, &catalog, permit.standing()));
    }
    // A hostile script can keep the parser busy for a while, which must not stall other calls.
    let proposals = proposals.to_vec();
    let run = permit.standing().clone();
    let judging = tokio::task::spawn_blocking(move || judge_each(&proposals, &catalog, &run));
    judging.await.map_err(Error::internal)
}

fn judge_each(proposals: &[Arc<Proposal>], catalog: &Catalog, run: &Standing) -> Vec<Judgement> {
    proposals
        .iter()
        .map(|proposal| judge(proposal, catalog, run))
        .collect()
}

async fn fetch_catalog(
    context: &Context,
    call: &Call,
    permit: &Permit<TakeStep>,
    names: Vec<String>,
) -> Result<Fact<Arc<Catalog>>> {
    let key_bytes: usize = names.iter().map(String::len).sum();
    let request = DescribeToolsRequest { names };
    let catalog = context
        .as_caller(call)
        .grants()
        .describe_tools(request)
        .await?
        .into_inner();
    let mut depends_on = vec![permit.company().any()];
    if let Some(agent) = permit.standing().agent() {
        depends_on.push(agent.any());
    }
    Ok(Fact {
        bytes: catalog.encoded_len() + key_bytes,
        value: Arc::new(catalog),
        depends_on,
        good_until: Time(i64::MAX),
    })
}
