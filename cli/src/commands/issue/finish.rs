//! `paddock issue done`, `report` and `reopen`.

use anyhow::Result;
use paddock_api::runs::{Findings, FinishIssueRequest, ReopenIssueRequest, Verdict};

use super::print_changed;
use crate::{
    commands::shared_args::{Idempotency, Precondition},
    input::{self, word},
    session::Session,
};

#[derive(clap::Args)]
pub struct DoneArgs {
    /// The issue's id
    id: String,
    /// The outcome of the review
    #[arg(long, value_parser = word::<Verdict>(), ignore_case = true)]
    verdict: Option<Verdict>,
    /// The number of critical findings
    #[arg(long, value_name = "N", default_value_t)]
    critical: u32,
    /// The number of findings of high severity
    #[arg(long, value_name = "N", default_value_t)]
    high: u32,
    /// The number of findings of medium severity
    #[arg(long, value_name = "N", default_value_t)]
    medium: u32,
    /// The number of findings of low severity
    #[arg(long, value_name = "N", default_value_t)]
    low: u32,
    #[command(flatten)]
    idempotency: Idempotency,
    #[command(flatten)]
    precondition: Precondition,
}

#[derive(clap::Args)]
pub struct ReopenArgs {
    /// The issue's id
    id: String,
    #[command(flatten)]
    idempotency: Idempotency,
    #[command(flatten)]
    precondition: Precondition,
}

pub async fn done(args: DoneArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let findings = Findings {
        critical: args.critical,
        high: args.high,
        medium: args.medium,
        low: args.low,
    };
    let request = FinishIssueRequest {
        request_id: args.idempotency.request_id,
        issue_id: args.id,
        verdict: args.verdict.unwrap_or_default().into(),
        findings: Some(findings),
        etag: args.precondition.etag,
        review: None,
    };
    let response = api.issues().finish_issue(request).await?;
    print_changed(print, response.into_inner().issue)
}

pub async fn report(issue_id: String, Session { api, print, .. }: &Session) -> Result<()> {
    let review = input::json(input::stdin_path())?;
    let request = FinishIssueRequest::from_report(issue_id, review)?;
    let response = api.issues().finish_issue(request).await?;
    print_changed(print, response.into_inner().issue)
}

pub async fn reopen(args: ReopenArgs, Session { api, print, .. }: &Session) -> Result<()> {
    let request = ReopenIssueRequest {
        request_id: args.idempotency.request_id,
        issue_id: args.id,
        etag: args.precondition.etag,
    };
    let response = api.issues().reopen_issue(request).await?;
    print_changed(print, response.into_inner().issue)
}
