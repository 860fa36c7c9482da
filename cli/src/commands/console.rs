//! `paddock console`, and the part of `paddock serve` that serves the console.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use paddock_api::{
    Channel,
    policy::{CreateSignInCodeRequest, DescribeSignInRequest},
};
use paddock_console::{ADDRESS, Site};
use paddock_server::{Listener, Tls, shutdown_signal};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use crate::{
    logins, names,
    options::Options,
    print::{line, note},
    session::Session,
};

const MAX_CONNECTION_AGE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Args {
    /// Only print a sign-in link for a console that is already running
    #[arg(long)]
    link: bool,
    /// Make the link sign in as this person. Only an admin may do this [default: you]
    #[arg(long, value_name = "NAME")]
    person: Option<String>,
    #[command(flatten)]
    console: ConsoleOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Console")]
pub struct ConsoleOptions {
    /// The address to serve the console on [default: 127.0.0.1:7400, or a free port if that one is
    /// in use]
    #[arg(long, env = "PADDOCK_CONSOLE_LISTEN", value_name = "IP:PORT")]
    console_listen: Option<SocketAddr>,
    /// The URL of a trace in your tracing backend, with {id} in place of the trace's id
    #[arg(long, env = "PADDOCK_TRACE_URL", value_name = "URL", value_parser = trace_url)]
    trace_url: Option<String>,
}

fn trace_url(text: &str) -> Result<String> {
    ensure!(
        text.starts_with("http") && text.contains("{id}"),
        "expected an HTTP URL with {{id}} in it"
    );
    Ok(text.into())
}

impl ConsoleOptions {
    /// Binds the console's port. Without a `public_url`, its URL is made from the bound address.
    pub async fn bind(&self, tls: &Tls, public_url: Option<String>) -> Result<BoundConsole> {
        // A browser has no client certificate.
        let tls = Tls {
            client_authority: None,
            ..tls.clone()
        };
        let listener = self.listen(&tls).await?;
        let mut address = listener.address().context("the console has no address")?;
        if address.ip().is_unspecified() {
            address.set_ip(ADDRESS.ip());
        }
        let scheme = match tls.identity {
            Some(_) => "https",
            None => "http",
        };
        Ok(BoundConsole {
            listener,
            url: public_url.unwrap_or_else(|| format!("{scheme}://{address}")),
            trace_url: self.trace_url.clone(),
        })
    }

    async fn listen(&self, tls: &Tls) -> Result<Listener> {
        if let Some(address) = self.console_listen {
            return Listener::tcp(address, tls, MAX_CONNECTION_AGE).await;
        }
        if let Ok(listener) = Listener::tcp(ADDRESS, tls, MAX_CONNECTION_AGE).await {
            return Ok(listener);
        }
        let any_free_port = SocketAddr::new(ADDRESS.ip(), 0);
        Listener::tcp(any_free_port, tls, MAX_CONNECTION_AGE).await
    }
}

/// A console that has bound its port and is not serving yet.
pub struct BoundConsole {
    listener: Listener,
    pub url: String,
    trace_url: Option<String>,
}

impl BoundConsole {
    /// Serves the pages until `stop`. `api` must carry no credential, since each request has its
    /// own.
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

pub async fn execute(args: Args, session: &Session, options: &Options) -> Result<()> {
    let api = &session.api;
    let person_id = names::person(api, args.person).await?;
    if args.link {
        let url = running_console_url(session, options).await?;
        let link = sign_in_link(api, &url, person_id).await?;
        return print_link(&link, options);
    }

    let stop = shutdown_signal()?;
    let console = args.console.bind(&Tls::default(), None).await?;
    let link = sign_in_link(api, &console.url, person_id).await?;
    if session.is_embedded() {
        logins::save_console_url(options, &console.url)?;
    }
    note("The console is running, until Ctrl-C. This link signs in once, within 10 minutes:");
    print_link(&link, options)?;
    console.serve(session.bare.clone(), stop).await
}

/// Makes a link that signs in once, as the person or, if the id is empty, as the caller.
///
/// The code is in the URL's fragment, which a browser never sends, so it reaches no server's log.
pub async fn sign_in_link(api: &Channel, console_url: &str, person_id: String) -> Result<String> {
    let request = CreateSignInCodeRequest { person_id };
    let response = api.sessions().create_sign_in_code(request).await?;
    let code = response.into_inner().code;
    Ok(format!("{console_url}/sign-in#{code}"))
}

/// Asks the server where its console is.
pub async fn advertised_url(api: &Channel) -> Result<String> {
    let request = DescribeSignInRequest {};
    let response = api.sessions().describe_sign_in(request).await?;
    Ok(response.into_inner().console_url)
}

/// Finds the URL of a console that should be running, and warns if a local one is not.
async fn running_console_url(session: &Session, options: &Options) -> Result<String> {
    let url = match &options.console_url {
        Some(url) => url.clone(),
        None => advertised_url(&session.api).await?,
    };
    if session.is_embedded()
        && let Some(address) = url.strip_prefix("http://")
        && TcpStream::connect(address).await.is_err()
    {
        note(format_args!(
            "paddock: no console is running at {url}; start one with `paddock console`"
        ));
    }
    Ok(url)
}

fn print_link(link: &str, options: &Options) -> Result<()> {
    if options.json {
        line(serde_json::json!({"url": link}))
    } else {
        line(paddock_text::inert_line(link))
    }
}
