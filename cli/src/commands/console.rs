//! `paddock console`, and the console's part of `paddock serve`.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use paddock_api::{
    Channel,
    policy::{CreateSignInCodeRequest, DescribeSignInRequest},
};
use paddock_console::{ADDRESS, Site};
use paddock_server::{Listener, Tls, shutdown_signal};
use tokio_util::sync::CancellationToken;

use crate::{
    names,
    print::{line, note},
    session::{Options, Session},
};

const CONNECTION_AGE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
#[command(next_help_heading = "Console")]
pub struct Pages {
    /// Where to serve the console [default: 127.0.0.1:7400, or a free port if that is taken]
    #[arg(long, env = "PADDOCK_CONSOLE_LISTEN", value_name = "IP:PORT")]
    console_listen: Option<SocketAddr>,
    /// A trace's page in your tracing backend, with {id} for its id
    #[arg(long, env = "PADDOCK_TRACE_URL", value_name = "URL", value_parser = trace_url)]
    trace_url: Option<String>,
}

#[derive(clap::Args)]
pub struct Args {
    /// Serve nothing, and print a link to the console that is running already
    #[arg(long)]
    link: bool,
    /// Make the link for this person, as an admin [default: you]
    #[arg(long, value_name = "NAME")]
    person: Option<String>,
    #[command(flatten)]
    pages: Pages,
}

fn trace_url(text: &str) -> Result<String> {
    anyhow::ensure!(
        text.starts_with("http") && text.contains("{id}"),
        "expected an HTTP URL with {{id}} in it"
    );
    Ok(text.into())
}

/// A console that has its port.
pub struct Bound {
    listener: Listener,
    pub url: String,
    trace_url: Option<String>,
}

impl Pages {
    pub async fn bind(&self, tls: &Tls, url: Option<String>) -> Result<Bound> {
        // A browser has no certificate.
        let tls = Tls {
            client_authority: None,
            ..tls.clone()
        };
        let listener =
            match Listener::tcp(self.console_listen.unwrap_or(ADDRESS), &tls, CONNECTION_AGE).await
            {
                Err(_) if self.console_listen.is_none() => {
                    Listener::tcp((ADDRESS.ip(), 0).into(), &tls, CONNECTION_AGE).await?
                }
                listener => listener?,
            };
        let mut address = listener.address().context("the console has no address")?;
        if address.ip().is_unspecified() {
            address.set_ip(ADDRESS.ip());
        }
        let url = url.unwrap_or_else(|| {
            format!(
                "{}://{address}",
                if tls.identity.is_some() {
                    "https"
                } else {
                    "http"
                }
            )
        });
        Ok(Bound {
            listener,
            url,
            trace_url: self.trace_url.clone(),
        })
    }
}

impl Bound {
    /// `api` carries no credential.
    pub async fn serve(self, api: Channel, stop: CancellationToken) -> Result<()> {
        let site = Site {
            api,
            url: self.url,
            trace_url: self.trace_url,
            stop: stop.clone(),
        };
        self.listener.serve_pages(site.pages(), stop).await
    }
}

/// The code is in the fragment, which a browser sends to no server, and so to no log.
pub async fn link(api: &Channel, url: &str, person_id: String) -> Result<String> {
    let code = api
        .sessions()
        .create_sign_in_code(CreateSignInCodeRequest { person_id })
        .await?
        .into_inner()
        .code;
    Ok(format!("{url}/sign-in#{code}"))
}

pub async fn execute(args: Args, session: &Session, options: &Options) -> Result<()> {
    let api = &session.api;
    let person = names::person(&session.api, args.person).await?;
    let show = |link: String| {
        if options.json {
            line(serde_json::json!({"url": link}))
        } else {
            line(paddock_text::inert_line(&link))
        }
    };
    if args.link {
        let url = match options.console_url.clone() {
            Some(url) => url,
            None => {
                api.sessions()
                    .describe_sign_in(DescribeSignInRequest {})
                    .await?
                    .into_inner()
                    .console_url
            }
        };
        if session.is_embedded()
            && tokio::net::TcpStream::connect(url.trim_start_matches("http://"))
                .await
                .is_err()
            && url.starts_with("http://")
        {
            note(format_args!(
                "paddock: no console is running at {url}; start one with `paddock console`"
            ));
        }
        return show(link(api, &url, person).await?);
    }
    let stop = shutdown_signal()?;
    let console = args.pages.bind(&Tls::default(), None).await?;
    let link = link(api, &console.url, person).await?;
    if session.is_embedded() {
        crate::logins::save(options, crate::logins::OWN_CONSOLE, &console.url)?;
    }
    note("The console is running, until Ctrl-C. This link signs in once, within 10 minutes:");
    show(link)?;
    console.serve(session.bare.clone(), stop).await
}
