//! Reads audit records back, in the order of their times.
//!
//! A pack's records can fall between those of other rows. So a search keeps the best records found
//! so far, and scans rows until no later one could improve on them.

use std::{collections::BTreeMap, ops::RangeInclusive};

use paddock_api::{
    Result, ServiceName, Time,
    common::{AuditPage, AuditQuery, AuditRecord},
    field,
};
use paddock_trust::{AnyId, CompanyId, Id, RunId};
use sea_query::{Expr, ExprTrait, Query};

use super::{
    Summary,
    entry::{PACK_SPAN, SEVERAL_RUNS, unpack},
    tables::{self, BUCKET, bucket_of},
};
use crate::{
    Conn, Lenient, ListQuery, check_lists,
    list::{equals, literal, value},
    page::{PageTokens, Position, page_size},
    row,
};

const ALL_TIME: RangeInclusive<Time> = Time(i64::MIN)..=Time(i64::MAX);

/// Whose records a list shows.
#[derive(Clone, Copy)]
pub struct AuditScope {
    pub company: CompanyId,
    /// Whether it adds the records that belong to no company.
    pub with_unowned: bool,
}

row! {
    struct ListedRow {
        id: String,
        created_at: Time,
        summary: String,
        sequence: Option<i64>,
        link: Lenient<Option<Vec<u8>>>,
        is_pack: bool,
    }
}

/// The rows that one scan covers. Each kind has its own index.
#[derive(Clone, Copy)]
enum RowSet {
    OfCompany(CompanyId),
    OfAnyRun(CompanyId),
    /// The rows that hold one record of the run.
    OfRun(CompanyId, RunId),
    /// The packs that hold records of runs.
    PacksOfRuns(CompanyId),
    Unowned,
}

/// A request's filters.
struct Filter {
    run: Option<RunId>,
    refused_only: bool,
    newest_first: bool,
    /// The pieces of JSON that a summary must contain, for the caller and the action.
    fragments: Vec<String>,
}

impl Filter {
    fn parse(query: &AuditQuery) -> Result<Self> {
        let run = field::optional_id("run_id", &query.run_id)?;
        let mut fragments = Vec::new();
        if let Some(caller) = field::optional_id::<AnyId>("caller_id", &query.caller_id)? {
            fragments.push(format!(r#""id":"{caller}""#));
        }
        if let Some(action) = field::optional_name("action", &query.action)? {
            fragments.push(format!(r#""action":"{action}""#));
        }
        Ok(Self {
            run,
            refused_only: query.refused_only,
            newest_first: query.newest_first,
            fragments,
        })
    }

    /// The rows that may hold a matching record. SQL cannot look inside a pack.
    fn rows(&self, set: RowSet, times: &RangeInclusive<Time>) -> ListQuery<ListedRow> {
        let select = Query::select()
            .columns(["id", "created_at", "summary", "sequence", "link"])
            .expr_as(Expr::col("pack").is_not_null(), "is_pack")
            .from("audit")
            .take();
        let mut list = ListQuery::new(select)
            .newest_first(self.newest_first)
            .require(set.condition())
            .require(Expr::col("created_at").gte(value(*times.start())))
            .require(Expr::col("created_at").lte(value(*times.end())));
        if self.refused_only {
            list = list.require(literal("refused"));
        }
        for fragment in &self.fragments {
            let has_fragment = Expr::col("summary").like(format!("%{fragment}%"));
            list = list.require(Expr::col("pack").is_not_null().or(has_fragment));
        }
        list
    }
}

impl RowSet {
    fn condition(self) -> Expr {
        // `COALESCE` hides a column from the planner, so that it uses the index of the other one.
        let unindexed_company = |company| literal("COALESCE(company_id, '')").eq(value(company));
        match self {
            Self::OfCompany(company) => equals("company_id", company),
            Self::OfAnyRun(company) => {
                equals("company_id", company).and(literal("COALESCE(run_id, '') <> ''"))
            }
            Self::OfRun(company, run) => unindexed_company(company).and(equals("run_id", run)),
            Self::PacksOfRuns(company) => {
                unindexed_company(company).and(equals("run_id", SEVERAL_RUNS))
            }
            Self::Unowned => Expr::col("company_id").is_null(),
        }
    }
}

fn example(set: RowSet) -> ListQuery<ListedRow> {
    let filter = Filter {
        run: None,
        refused_only: true,
        newest_first: true,
        fragments: vec![String::new()],
    };
    filter.rows(set, &ALL_TIME)
}

check_lists!(
    example(RowSet::OfCompany(Id::generate())),
    example(RowSet::OfAnyRun(Id::generate())),
    example(RowSet::OfRun(Id::generate(), Id::generate())),
    example(RowSet::PacksOfRuns(Id::generate())),
    example(RowSet::Unowned),
);

/// Returns one page of a service's records.
pub async fn list(
    conn: &mut Conn,
    service: ServiceName,
    scope: AuditScope,
    query: &AuditQuery,
) -> Result<AuditPage> {
    let size = page_size(query.page_size)?;
    let without_paging = AuditQuery {
        page_size: 0,
        page_token: String::new(),
        ..query.clone()
    };
    let tokens = PageTokens::new(&format!("{without_paging:?}"));
    // One more than the page holds shows whether another page follows.
    let mut search = Search::new(query, size + 1)?;
    if let Some(position) = tokens.read(&query.page_token)? {
        search.start_after(position);
    }

    let company = scope.company;
    if let Some(run) = search.filter.run {
        let own_rows = RowSet::OfRun(company, run);
        search.scan(conn, own_rows, ALL_TIME).await?;
        search.scan_packs_of_run(conn, company, run).await?;
    } else if query.runs_only {
        let of_runs = RowSet::OfAnyRun(company);
        search.scan(conn, of_runs, ALL_TIME).await?;
    } else {
        let of_company = RowSet::OfCompany(company);
        search.scan(conn, of_company, ALL_TIME).await?;
        if scope.with_unowned {
            search.scan(conn, RowSet::Unowned, ALL_TIME).await?;
        }
    }

    let has_more = search.found.len() > size;
    let shown: Vec<FoundRecord> = search.found.into_values().take(size).collect();
    let next_page_token = match shown.last() {
        Some(last) if has_more => tokens.write(last.position.clone()),
        _ => String::new(),
    };
    let records = shown.into_iter().map(|found| found.into_record(service));
    Ok(AuditPage {
        records: records.collect(),
        next_page_token,
    })
}

/// Orders records as the page does.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SortKey {
    /// The record's time, negated if the newest come first.
    rank: i64,
    id: String,
}

struct FoundRecord {
    position: Position,
    sequence: i64,
    link: String,
    /// Its summary, as JSON.
    summary: String,
}

struct Search {
    filter: Filter,
    /// The piece of JSON that names the filter's run, which tells its records from others in a
    /// pack.
    run_fragment: Option<String>,
    /// The times that can still get on the page.
    times: RangeInclusive<Time>,
    /// The last record of the page before.
    after: Option<SortKey>,
    limit: usize,
    /// The best `limit` records so far.
    found: BTreeMap<SortKey, FoundRecord>,
}

impl Search {
    fn new(query: &AuditQuery, limit: usize) -> Result<Self> {
        let filter = Filter::parse(query)?;
        let since = query.since.map_or(Time(0), Time::from);
        let until = query.until.map_or(Time(i64::MAX), Time::from);
        Ok(Self {
            run_fragment: filter.run.map(|run| format!(r#""run":"{run}""#)),
            filter,
            times: since..=until,
            after: None,
            limit,
            found: BTreeMap::new(),
        })
    }

    fn start_after(&mut self, position: Position) {
        self.times = self.remaining(&self.times, position.created_at);
        self.after = Some(self.sort_key(&position));
    }

    /// The part of `times` that is not before `reached`, in the page's order.
    fn remaining(&self, times: &RangeInclusive<Time>, reached: Time) -> RangeInclusive<Time> {
        if self.filter.newest_first {
            *times.start()..=Ord::min(reached, *times.end())
        } else {
            Ord::max(reached, *times.start())..=*times.end()
        }
    }

    fn rank(&self, time: Time) -> i64 {
        if self.filter.newest_first {
            time.0.saturating_neg()
        } else {
            time.0
        }
    }

    fn sort_key(&self, position: &Position) -> SortKey {
        SortKey {
            rank: self.rank(position.created_at),
            id: position.id.clone(),
        }
    }

    /// Whether the page is full of records that come before any from `start` to `end`.
    fn is_beyond_page(&self, start: Time, end: Time) -> bool {
        let best_rank = Ord::min(self.rank(start), self.rank(end));
        let last = self.found.keys().next_back();
        self.found.len() == self.limit && last.is_some_and(|last| best_rank > last.rank)
    }

    /// Scans the packs in those buckets of time in which the run has packed records.
    async fn scan_packs_of_run(
        &mut self,
        conn: &mut Conn,
        company: CompanyId,
        run: RunId,
    ) -> Result<()> {
        let earliest = bucket_of(Ord::max(Time(0), *self.times.start()) - PACK_SPAN);
        let buckets = tables::buckets_of_run(&run.to_string(), earliest, *self.times.end());
        let mut starts = buckets.all(conn).await?;
        starts.sort_by_key(|start| self.rank(*start));
        for start in starts {
            let next_bucket = start + BUCKET;
            if self.is_beyond_page(start, next_bucket + PACK_SPAN) {
                break;
            }
            let bucket = start..=Time(next_bucket.0 - 1);
            self.scan(conn, RowSet::PacksOfRuns(company), bucket)
                .await?;
        }
        Ok(())
    }

    async fn scan(
        &mut self,
        conn: &mut Conn,
        set: RowSet,
        within: RangeInclusive<Time>,
    ) -> Result<()> {
        // A pack that began just before the first wanted time may hold records after it.
        let from = Ord::max(*self.times.start() - PACK_SPAN, *within.start());
        let to = Ord::min(*self.times.end(), *within.end());
        let mut times = from..=to;
        let mut last_read = None;
        loop {
            let list = self.filter.rows(set, &times);
            let next_rows = list.select.after(last_read.as_ref(), self.limit);
            let rows = next_rows.fetch(conn).await?;
            for row in &rows {
                let row: ListedRow = row.decode()?;
                if self.is_beyond_page(row.created_at, row.created_at + PACK_SPAN) {
                    return Ok(());
                }
                times = self.remaining(&times, row.created_at);
                last_read = Some(row.position());
                self.add_row(conn, &row).await?;
            }
            if rows.len() < self.limit {
                return Ok(());
            }
        }
    }

    async fn add_row(&mut self, conn: &mut Conn, row: &ListedRow) -> Result<()> {
        if !row.is_pack {
            self.add_record(row, row.position(), &row.summary);
            return Ok(());
        }
        let pack = tables::pack_of(&row.id).optional(conn).await?;
        let Some(lines) = pack.and_then(|pack| unpack(&pack.0?)) else {
            // With no summary, it is shown as damaged.
            self.add_record(row, row.position(), "");
            return Ok(());
        };
        for (number, line) in lines.lines().enumerate() {
            let (time, summary) = line.split_once(' ').unwrap_or_default();
            let position = Position {
                created_at: time.parse().map_or(row.created_at, Time),
                id: format!("{}.{number:03}", row.id),
            };
            self.add_record(row, position, summary);
        }
        Ok(())
    }

    /// Keeps a record if it matches and is among the best so far. A damaged one matches any filter.
    fn add_record(&mut self, row: &ListedRow, position: Position, summary: &str) {
        let is_damaged = !summary.starts_with('{');
        let mut fragments = self.run_fragment.iter().chain(&self.filter.fragments);
        if !is_damaged && !fragments.all(|fragment| summary.contains(fragment)) {
            return;
        }
        let time = position.created_at;
        let key = self.sort_key(&position);
        let was_shown = self.after.as_ref().is_some_and(|after| key <= *after);
        if was_shown || !self.times.contains(&time) || self.is_beyond_page(time, time) {
            return;
        }

        let link = row.link.0.as_ref().and_then(Option::as_ref);
        let found = FoundRecord {
            position,
            sequence: row.sequence.unwrap_or_default(),
            link: link.map(hex::encode).unwrap_or_default(),
            summary: summary.to_owned(),
        };
        self.found.insert(key, found);
        if self.found.len() > self.limit {
            self.found.pop_last();
        }
    }
}

impl ListedRow {
    fn position(&self) -> Position {
        Position {
            created_at: self.created_at,
            id: self.id.clone(),
        }
    }
}

impl FoundRecord {
    fn into_record(self, service: ServiceName) -> AuditRecord {
        // A damaged record is no error: whoever looks into a break needs the later records too.
        let content = match serde_json::from_str::<Summary>(&self.summary) {
            Ok(summary) => summary.into(),
            Err(_) => AuditRecord {
                reason: "damaged".into(),
                ..AuditRecord::default()
            },
        };
        AuditRecord {
            id: self.position.id,
            time: Some(self.position.created_at.into()),
            sequence: self.sequence,
            link: self.link,
            service: service.to_string(),
            ..content
        }
    }
}
