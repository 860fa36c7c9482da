//! Reads audit records back.

use paddock_api::{
    Result, Room, Time,
    common::{self, AuditPage, AuditQuery, AuditRecord},
    field::{self, or_empty},
};
use paddock_trust::{CompanyId, RunId};

use super::Summary;
use crate::{Conn, Row, Select, sql};

/// `unowned` adds the records that belong to no company.
pub async fn list(
    conn: &mut Conn,
    room: Room,
    company: CompanyId,
    unowned: bool,
    query: &AuditQuery,
) -> Result<AuditPage> {
    let run = field::optional_id::<RunId>("run_id", &query.run_id)?;
    let page = Select::new(sql!("SELECT * FROM audit WHERE COALESCE(company_id = $1, $2)", company, unowned))
        .filter("run_id = ?", run)
        .only("refused", query.refused_only)
        .only("run_id IS NOT NULL", query.runs_only)
        .filter("created_at <= ?", query.until.map(Time::from))
        .newest_first(query.newest_first)
        .filter("created_at >= ?", query.since.map(Time::from))
        .page(conn, query.page_size, &query.page_token, |row| record(room, row).map(Some))
        .await?;
    Ok(AuditPage { records: page.items, next_page_token: page.next_token })
}

fn record(room: Room, row: &Row) -> Result<AuditRecord> {
    let place = AuditRecord {
        id: row.get("id")?,
        sequence: row.maybe("sequence")?.unwrap_or_default(),
        link: row.maybe::<Vec<u8>>("link").ok().flatten().map(hex::encode).unwrap_or_default(),
        time: row.timestamp("created_at")?,
        service: room.to_string(),
        ..AuditRecord::default()
    };
    // Whoever looks into a broken chain needs the records after the break too.
    let Ok(summary) = row.json::<Summary>("summary") else {
        return Ok(AuditRecord { reason: "damaged".into(), ..place });
    };
    Ok(AuditRecord {
        method: summary.method.into(),
        action: summary.action.into(),
        allowed: summary.reason.is_none(),
        reason: or_empty(summary.reason),
        source: or_empty(summary.source),
        caller: summary.caller.map(Into::into),
        via: or_empty(summary.via),
        preset: summary.preset.map(common::Preset::from).unwrap_or_default().into(),
        agent_id: or_empty(summary.agent),
        run_id: or_empty(summary.run),
        issue_id: or_empty(summary.issue),
        subject_id: or_empty(summary.subject),
        step: summary.step.map(|step| common::StepSummary {
            tool: or_empty(step.tool),
            decision: step.decision,
            rule: or_empty(step.rule),
            budget_percent: step.budget_percent,
        }),
        duration_micros: summary.micros,
        trace_id: or_empty(summary.trace_id),
        ..place
    })
}
