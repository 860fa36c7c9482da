//! `paddock audit`: reads and verifies the services' audit logs.

use std::time::Duration;

use anyhow::Result;
use paddock_api::{
    Channel, ServiceName, Time,
    common::{AuditCheck, AuditQuery, AuditRecord},
    json,
};
use serde_json::json;
use strum::VariantArray;

use crate::{
    input,
    print::{line, note},
    session::Session,
};

const PAGE_SIZE: i32 = 200;
/// How far back `audit list` looks if it is given neither --since nor --run.
const DEFAULT_LIST_PERIOD: Duration = Duration::from_secs(24 * 60 * 60);
const COLUMNS: &[&str] = &[
    "time",
    "service",
    "action",
    "reason",
    "caller/kind",
    "caller/id",
    "method",
];

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List decisions, oldest first. Without --since or --run, this covers the last 24 hours
    List(Filter),
    /// Print every record as a line of JSON, one service after another
    Export(Filter),
    /// Check that no service's audit log has been altered. If one has, this names the first bad
    /// record and exits with 1
    Verify,
}

#[derive(clap::Args)]
pub struct Filter {
    /// Only the calls that this run made, and the refusal if it was not admitted
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Only the records of this service
    #[arg(long, value_name = "NAME", ignore_case = true)]
    #[arg(value_parser = input::one_of(ServiceName::VARIANTS))]
    service: Option<ServiceName>,
    /// Only refusals
    #[arg(long)]
    refused: bool,
    /// Only records that are newer than this, such as 2h or 30d
    #[arg(long, value_parser = input::duration, value_name = "TIME")]
    since: Option<Duration>,
}

impl Filter {
    fn services(&self) -> &[ServiceName] {
        match &self.service {
            Some(service) => std::slice::from_ref(service),
            None => ServiceName::VARIANTS,
        }
    }

    fn query(&self) -> AuditQuery {
        AuditQuery {
            run_id: self.run.clone().unwrap_or_default(),
            refused_only: self.refused,
            since: self.since.map(|period| (Time::now() - period).into()),
            ..Default::default()
        }
    }
}

impl Command {
    /// Returns the exit code.
    pub async fn execute(self, session: &Session) -> Result<i32> {
        let Session { api, print, .. } = session;
        match self {
            Self::List(mut filter) => {
                if filter.since.is_none() && filter.run.is_none() {
                    filter.since = Some(DEFAULT_LIST_PERIOD);
                }
                let records = merged(api, filter.services(), filter.query()).await?;
                print.table(&records, COLUMNS)?;
                Ok(0)
            }
            Self::Export(filter) => {
                let print_record = |record| line(json::of(&record)?);
                for_each_record(api, filter.services(), filter.query(), print_record).await?;
                Ok(0)
            }
            Self::Verify => verify(session).await,
        }
    }
}

/// Returns the matching records of several services, oldest first.
pub async fn merged(
    api: &Channel,
    services: &[ServiceName],
    query: AuditQuery,
) -> Result<Vec<AuditRecord>> {
    let mut records = Vec::new();
    for_each_record(api, services, query, |record| {
        records.push(record);
        Ok(())
    })
    .await?;
    records.sort_by_key(|record| record.time.map(Time::from));
    Ok(records)
}

/// Passes each matching record to `handle`, holding only one page in memory.
async fn for_each_record(
    api: &Channel,
    services: &[ServiceName],
    query: AuditQuery,
    mut handle: impl FnMut(AuditRecord) -> Result<()>,
) -> Result<()> {
    for service in services {
        let mut query = AuditQuery {
            page_size: PAGE_SIZE,
            ..query.clone()
        };
        loop {
            let page = api.list_audit(*service, query.clone()).await?;
            for record in page.records {
                handle(record)?;
            }
            if page.next_page_token.is_empty() {
                break;
            }
            query.page_token = page.next_page_token;
        }
    }
    Ok(())
}

/// Returns the exit code.
async fn verify(Session { api, print, .. }: &Session) -> Result<i32> {
    let mut checks = serde_json::Map::new();
    let mut breaks = Vec::new();
    for service in ServiceName::VARIANTS {
        let check = verify_chain(api, *service).await?;
        if !check.complete {
            breaks.push(format!(
                "the audit chain of {service} is broken: {}",
                check.fault
            ));
        } else if !print.json {
            line(format_args!(
                "{service}: whole up to record {}, whose link is {}",
                check.sequence, check.link
            ))?;
        }
        checks.insert(service.to_string(), json::of(&check)?);
    }
    for message in &breaks {
        note(format_args!("paddock: {message}"));
    }
    if print.json {
        line(json!({"ok": breaks.is_empty(), "services": checks}))?;
    }
    Ok(if breaks.is_empty() { 0 } else { 1 })
}

/// Has a service check its chain, a part in each call, up to the end or the first break.
async fn verify_chain(api: &Channel, service: ServiceName) -> Result<AuditCheck> {
    let mut check = AuditCheck::default();
    while !check.complete && check.fault.is_empty() {
        check = api.verify_audit(service, check.sequence).await?;
    }
    Ok(check)
}
