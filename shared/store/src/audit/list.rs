//! Reads audit records back, in the order of their times. A pack's records can fall between those of other rows.

use std::collections::BTreeMap;

use paddock_api::{
    Result, ServiceName, Time,
    common::{self, AuditPage, AuditQuery, AuditRecord},
    field::{self, or_empty},
};
use paddock_trust::{AnyId, CompanyId, RunId};

use super::{
    STRETCH, Summary,
    entry::{PACK_SPAN, SEVERAL, unpack},
    stretch,
};
use crate::{
    Conn, Row, Select,
    page::{Token, page_size},
    sql,
};

/// A record's time, negated if the newest come first, and its id.
type Place = (i64, String);

struct Search<'a> {
    query: &'a AuditQuery,
    run: String,
    /// What a summary must have in it.
    marks: Vec<String>,
    /// The times that are still of interest.
    times: (Time, Time),
    after: Place,
    wanted: usize,
    /// The best so far, each with its summary.
    found: BTreeMap<Place, (AuditRecord, String)>,
}

/// `unowned` adds the records that belong to no company.
pub async fn list(
    conn: &mut Conn,
    room: ServiceName,
    company: CompanyId,
    unowned: bool,
    query: &AuditQuery,
) -> Result<AuditPage> {
    let run = field::optional_id::<RunId>("run_id", &query.run_id)?;
    let size = page_size(query.page_size)?;
    let mut token = Token::read(
        &query.page_token,
        &format!(
            "{:?}",
            AuditQuery {
                page_size: 0,
                page_token: String::new(),
                ..query.clone()
            }
        ),
    )?;
    let times = (
        query.since.map_or(Time(0), Time::from),
        query.until.map_or(Time(i64::MAX), Time::from),
    );
    let caller = field::optional_id::<AnyId>("caller_id", &query.caller_id)?;
    let action = field::optional_name("action", &query.action)?;
    let [of_caller, of_action] = [
        caller.map(|id| format!(r#""id":"{id}""#)),
        action.map(|name| format!(r#""action":"{name}""#)),
    ];
    let marks = [
        run.map(|id| format!(r#""run":"{id}""#)),
        of_caller.clone(),
        of_action.clone(),
    ]
    .into_iter()
    .flatten()
    .collect();
    let mut search = Search {
        query,
        marks,
        run: or_empty(run),
        times,
        after: (i64::MIN, String::new()),
        wanted: size + 1,
        found: BTreeMap::new(),
    };
    if !token.id.is_empty() {
        let time = Time(token.created_at);
        search.after = (search.rank(time), token.id.clone());
        search.times = if query.newest_first {
            (times.0, times.1.min(time))
        } else {
            (times.0.max(time), times.1)
        };
    }

    let rows = Select::new(sql!(
        "SELECT id, created_at, summary, sequence, link, pack IS NOT NULL AS is_pack FROM audit WHERE TRUE"
    ));
    let rows = rows
        .only("refused", query.refused_only)
        .newest_first(query.newest_first);
    let rows = [of_caller, of_action].into_iter().fold(rows, |rows, mark| {
        rows.filter(
            "pack IS NOT NULL OR summary LIKE ?",
            mark.map(|mark| format!("%{mark}%")),
        )
    });
    if run.is_some() {
        // Written so that the index of runs is the one to use.
        let of_runs = rows.filter("COALESCE(company_id, '') = ?", Some(company));
        search
            .scan(conn, of_runs.clone().filter("run_id = ?", run))
            .await?;
        search
            .scan_packs(conn, of_runs.filter("run_id = ?", Some(SEVERAL)))
            .await?;
    } else {
        search
            .scan(
                conn,
                rows.clone()
                    .filter("company_id = ?", Some(company))
                    .only("COALESCE(run_id, '') <> ''", query.runs_only),
            )
            .await?;
        if unowned && !query.runs_only {
            search
                .scan(conn, rows.only("company_id IS NULL", true))
                .await?;
        }
    }

    let has_more = search.found.len() > size;
    let records: Vec<_> = search
        .found
        .into_values()
        .take(size)
        .map(|(place, text)| {
            record(
                AuditRecord {
                    service: room.to_string(),
                    ..place
                },
                &text,
            )
        })
        .collect();
    let next_page_token = records.last().filter(|_| has_more).map(|last| {
        token.created_at = last.time.map_or(0, |time| Time::from(time).0);
        token.id = last.id.clone();
        token.write()
    });
    Ok(AuditPage {
        records,
        next_page_token: next_page_token.unwrap_or_default(),
    })
}

impl Search<'_> {
    fn rank(&self, time: Time) -> i64 {
        if self.query.newest_first {
            time.0.saturating_neg()
        } else {
            time.0
        }
    }

    /// Whether nothing from `start` to `end` could get on the page.
    fn is_past(&self, start: Time, end: Time) -> bool {
        let last = self
            .found
            .last_key_value()
            .filter(|_| self.found.len() == self.wanted);
        last.is_some_and(|((last, _), _)| self.rank(start).min(self.rank(end)) > *last)
    }

    async fn scan_packs(&mut self, conn: &mut Conn, packs: Select) -> Result<()> {
        let stretches = "SELECT created_at FROM audit_runs WHERE run_id = $1 AND created_at >= $2 AND created_at <= $3";
        let stretches = sql!(
            stretches,
            &self.run,
            stretch(self.times.0.max(Time(0)) - PACK_SPAN),
            self.times.1
        )
        .all(conn)
        .await?;
        let mut starts: Vec<Time> = stretches
            .iter()
            .map(|row| row.get("created_at"))
            .collect::<Result<_>>()?;
        starts.sort_by_key(|start| self.rank(*start));
        for start in starts {
            if self.is_past(start, start + STRETCH + PACK_SPAN) {
                break;
            }
            self.scan_between(conn, packs.clone(), start, Time((start + STRETCH).0 - 1))
                .await?;
        }
        Ok(())
    }

    async fn scan(&mut self, conn: &mut Conn, rows: Select) -> Result<()> {
        self.scan_between(conn, rows, Time(i64::MIN), Time(i64::MAX))
            .await
    }

    async fn scan_between(
        &mut self,
        conn: &mut Conn,
        rows: Select,
        from: Time,
        to: Time,
    ) -> Result<()> {
        let mut from = from.max(self.times.0 - PACK_SPAN);
        let mut to = to.min(self.times.1);
        let mut scanned = Token::default();
        loop {
            let between = rows
                .clone()
                .filter("created_at >= ?", Some(from))
                .filter("created_at <= ?", Some(to));
            let some = between.after(&scanned, self.wanted).all(conn).await?;
            for row in &some {
                let time: Time = row.get("created_at")?;
                if self.is_past(time, time + PACK_SPAN) {
                    return Ok(());
                }
                scanned.created_at = time.0;
                scanned.id = row.get("id")?;
                *(if self.query.newest_first {
                    &mut to
                } else {
                    &mut from
                }) = time;
                self.take(conn, row, time, &scanned.id).await?;
            }
            if some.len() < self.wanted {
                return Ok(());
            }
        }
    }

    async fn take(&mut self, conn: &mut Conn, row: &Row, time: Time, id: &str) -> Result<()> {
        if !row.get::<bool>("is_pack")? {
            return self.offer(row, time, id.into(), &row.text("summary")?);
        }
        let pack = sql!("SELECT pack FROM audit WHERE id = $1", id)
            .optional(conn)
            .await?;
        let Some(lines) = pack.and_then(|row| unpack(&row.get::<Vec<u8>>("pack").ok()?)) else {
            return self.offer(row, time, id.into(), "");
        };
        for (number, line) in lines.lines().enumerate() {
            let (own, text) = line.split_once(' ').unwrap_or_default();
            self.offer(
                row,
                own.parse().map_or(time, Time),
                format!("{id}.{number:03}"),
                text,
            )?;
        }
        Ok(())
    }

    fn offer(&mut self, row: &Row, time: Time, id: String, text: &str) -> Result<()> {
        if text.starts_with('{') && !self.marks.iter().all(|mark| text.contains(mark)) {
            return Ok(());
        }
        let place = (self.rank(time), id);
        if !(self.times.0..=self.times.1).contains(&time)
            || place <= self.after
            || self.is_past(time, time)
        {
            return Ok(());
        }
        let record = AuditRecord {
            id: place.1.clone(),
            sequence: row.maybe("sequence")?.unwrap_or_default(),
            link: row
                .maybe::<Vec<u8>>("link")
                .ok()
                .flatten()
                .map(hex::encode)
                .unwrap_or_default(),
            time: Some(time.into()),
            ..AuditRecord::default()
        };
        self.found.insert(place, (record, text.into()));
        if self.found.len() > self.wanted {
            self.found.pop_last();
        }
        Ok(())
    }
}

fn record(place: AuditRecord, text: &str) -> AuditRecord {
    // Whoever looks into a broken chain needs the records after the break too.
    let Ok(summary) = serde_json::from_str::<Summary>(text) else {
        return AuditRecord {
            reason: "damaged".into(),
            ..place
        };
    };
    AuditRecord {
        method: summary.method.into(),
        action: summary.action.into(),
        allowed: summary.reason.is_none(),
        reason: or_empty(summary.reason),
        source: or_empty(summary.source),
        caller: summary.caller.map(Into::into),
        via: or_empty(summary.via),
        preset: summary
            .preset
            .map(common::Preset::from)
            .unwrap_or_default()
            .into(),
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
        correction: summary.correction.map(|correction| common::Correction {
            tokens_before: correction.tokens_before,
            tokens_after: correction.tokens_after,
            money_micros_before: correction.money_micros_before,
            money_micros_after: correction.money_micros_after,
        }),
        duration_micros: summary.micros,
        trace_id: or_empty(summary.trace_id),
        ..place
    }
}
