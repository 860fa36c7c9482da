//! `paddock audit`.

use std::time::Duration;

use anyhow::Result;
use paddock_api::{
    Channel, ServiceName, Time,
    common::{AuditCheck, AuditQuery, AuditRecord},
    json,
};
use serde_json::json;
use strum::VariantArray;

use crate::{input, print::line, session::Session};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List decisions, oldest first [default: those of the last day]
    List(Filter),
    /// Print every record as a line of JSON, one service after another
    Export(Filter),
    /// Check every service's chain. Exits with 1, naming the first break
    Verify,
}

#[derive(clap::Args)]
pub struct Filter {
    /// Only calls made by this run, and its refusal at admission
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Only this service's
    #[arg(long, value_name = "NAME", ignore_case = true, value_parser = input::one_of(ServiceName::VARIANTS))]
    service: Option<ServiceName>,
    #[arg(long)]
    refused: bool,
    /// Only this far back, such as 2h or 30d
    #[arg(long, value_parser = input::duration, value_name = "TIME")]
    since: Option<Duration>,
}

async fn each(
    api: &Channel,
    rooms: &[ServiceName],
    query: AuditQuery,
    mut take: impl FnMut(AuditRecord) -> Result<()>,
) -> Result<()> {
    for room in rooms {
        let mut query = AuditQuery {
            page_size: 200,
            ..query.clone()
        };
        loop {
            let page = api.list_audit(*room, query.clone()).await?;
            page.records.into_iter().try_for_each(&mut take)?;
            query.page_token = page.next_page_token;
            if query.page_token.is_empty() {
                break;
            }
        }
    }
    Ok(())
}

/// The records of several services, in the order of their times.
pub async fn merged(
    api: &Channel,
    rooms: &[ServiceName],
    query: AuditQuery,
) -> Result<Vec<AuditRecord>> {
    let mut records = Vec::new();
    each(api, rooms, query, |record| {
        records.push(record);
        Ok(())
    })
    .await?;
    records.sort_by_key(|record| record.time.map(Time::from));
    Ok(records)
}

impl Filter {
    fn split(self) -> (Vec<ServiceName>, AuditQuery) {
        let since = self.since.map(|since| (Time::now() - since).into());
        let query = AuditQuery {
            run_id: self.run.unwrap_or_default(),
            refused_only: self.refused,
            since,
            ..Default::default()
        };
        (
            self.service
                .map_or(ServiceName::VARIANTS.to_vec(), |room| vec![room]),
            query,
        )
    }
}

impl Command {
    pub async fn execute(self, Session { api, print, .. }: &Session) -> Result<i32> {
        match self {
            Self::List(mut filter) => {
                filter.since = filter
                    .since
                    .or(filter.run.is_none().then_some(Duration::from_secs(86_400)));
                let (rooms, query) = filter.split();
                print.table(
                    &merged(api, &rooms, query).await?,
                    &[
                        "time",
                        "service",
                        "action",
                        "reason",
                        "caller/kind",
                        "caller/id",
                        "method",
                    ],
                )?;
            }
            Self::Export(filter) => {
                let (rooms, query) = filter.split();
                each(api, &rooms, query, |record| line(json::of(&record)?)).await?;
            }
            Self::Verify => return verify(api, print.json).await,
        }
        Ok(0)
    }
}

async fn verify(api: &Channel, as_json: bool) -> Result<i32> {
    let mut checks = Vec::new();
    for room in ServiceName::VARIANTS {
        let mut check = AuditCheck::default();
        while !check.complete && check.fault.is_empty() {
            check = api.verify_audit(*room, check.sequence).await?;
        }
        if !as_json && check.complete {
            line(format_args!(
                "{room}: whole up to record {}, whose link is {}",
                check.sequence, check.link
            ))?;
        }
        checks.push((room, check));
    }
    let broken: Vec<_> = checks.iter().filter(|(_, check)| !check.complete).collect();
    broken.iter().for_each(|(room, check)| {
        crate::print::note(format_args!(
            "paddock: the audit chain of {room} is broken: {}",
            check.fault
        ))
    });
    if as_json {
        let services = checks
            .iter()
            .map(|(room, check)| Ok((room.to_string(), json::of(check)?)));
        line(
            json!({"ok": broken.is_empty(), "services": services.collect::<Result<serde_json::Map<_, _>>>()?}),
        )?;
    }
    Ok((!broken.is_empty()).into())
}
