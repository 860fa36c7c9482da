//! Process 1 of a run's pod.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, future::join_all};
use paddock_sandbox::{Sandbox, Spec, Started, inside::INPUT_DIR};
use paddock_server::sockets::{self, Socket, Sockets};
use tokio::{
    io::{AsyncRead, AsyncWriteExt},
    net::TcpStream,
    time::{Instant, sleep, timeout},
};
use tokio_rustls::{
    TlsConnector,
    rustls::{ClientConfig, RootCertStore, crypto::aws_lc_rs::default_provider},
};
use tokio_util::io::SyncIoBridge;

use crate::wire::{
    Channel, FromPod, Hello, INVITATION, Invitation, Key, Line, Order, RUNNER, ToPod,
};

/// A network plugin may take a while to learn of a new pod, whether it starts with all open or all shut.
const REACH_WITHIN: Duration = Duration::from_secs(60);
const FENCED_WITHIN: Duration = Duration::from_secs(10);
const CONNECT_WITHIN: Duration = Duration::from_secs(5);
const TRY_EVERY: Duration = Duration::from_millis(250);
/// One lost packet must not pass for a fence.
const PROBES: u32 = 5;
const PROBE_GAP: Duration = Duration::from_millis(50);
const PROBE_WITHIN: Duration = Duration::from_millis(400);

#[derive(Clone)]
pub(crate) struct Dialler(SocketAddr, TlsConnector);

impl Dialler {
    pub(crate) fn new(invitation: &Invitation) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(hex::decode(&invitation.certificate)?.into())?;
        Ok(Self(
            invitation.runner,
            Arc::new(
                ClientConfig::builder_with_provider(default_provider().into())
                    .with_safe_default_protocol_versions()?
                    .with_root_certificates(roots)
                    .with_no_client_auth(),
            )
            .into(),
        ))
    }

    pub(crate) async fn dial(&self, key: Key, channel: Channel) -> Result<Socket> {
        let socket = timeout(CONNECT_WITHIN, TcpStream::connect(self.0)).await??;
        socket.set_nodelay(true)?;
        let mut socket = self.1.connect(RUNNER.try_into()?, socket).await?;
        Hello(key, channel).write(&mut socket).await?;
        Ok(Box::new(socket))
    }

    async fn pass_on(self, mut sockets: Sockets, key: Key, channel: Channel) {
        while let Some(mut socket) = sockets.next().await {
            let dialler = self.clone();
            tokio::spawn(async move {
                anyhow::Ok(
                    tokio::io::copy_bidirectional(
                        &mut socket,
                        &mut dialler.dial(key, channel).await?,
                    )
                    .await?,
                )
            });
        }
    }
}

pub async fn run() -> Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    let invitation =
        std::env::var(INVITATION).context("this command is only for the pod of a run")?;
    let invitation: Invitation = serde_json::from_str(&invitation)?;
    let dialler = Dialler::new(&invitation)?;
    let until = Instant::now() + REACH_WITHIN;
    let mut line = loop {
        match dialler.dial(invitation.ticket, Channel::Control).await {
            Err(_) if Instant::now() < until => sleep(TRY_EVERY).await,
            reached => {
                break Line::new(reached.with_context(|| {
                    format!("cannot reach the runner at {}", invitation.runner)
                })?);
            }
        }
    };
    line.send(&FromPod::Fenced(is_fenced(invitation.canary).await))
        .await?;
    let ToPod::Start(order) = line.receive().await? else {
        bail!("the runner spoke out of turn")
    };

    let key = order.key;
    let started = tokio::select! {
        started = start(&dialler, *order) => started,
        spoke = line.receive::<ToPod>() => return spoke.map(drop),
    };
    match started {
        Ok(started) => attend(&mut line, started, dialler, key).await?,
        Err(error) => line.send(&FromPod::Failed(format!("{error:#}"))).await?,
    }
    // The runner hangs up when it has read everything.
    while line.receive::<ToPod>().await.is_ok() {}
    Ok(())
}

async fn is_fenced(canary: SocketAddr) -> bool {
    let until = Instant::now() + FENCED_WITHIN;
    let reaches = async |number| {
        sleep(PROBE_GAP * number).await;
        matches!(
            timeout(PROBE_WITHIN, TcpStream::connect(canary)).await,
            Ok(Ok(_))
        )
    };
    while join_all((0..PROBES).map(reaches)).await.contains(&true) {
        if Instant::now() > until {
            return false;
        }
    }
    true
}

async fn start(
    dialler: &Dialler,
    Order {
        key,
        command,
        env,
        setup,
        closing,
        limits,
        allowed,
    }: Order,
) -> Result<(Started, [Socket; 2])> {
    let input = SyncIoBridge::new(dialler.dial(key, Channel::Input).await?);
    tokio::task::spawn_blocking(|| paddock_workspace::archive::unpack(input, INPUT_DIR.as_ref()))
        .await?
        .context("the workspace did not arrive")?;
    // The image's own variables, such as the one that says where its toolchain is, come first.
    let is_images = |name: &str| {
        ![INVITATION, "PATH", "HOME"].contains(&name) && !name.starts_with("KUBERNETES_")
    };
    let env = std::env::vars_os()
        .filter(|(name, _)| name.to_str().is_some_and(is_images))
        .chain(env)
        .collect();
    let outputs = [
        dialler.dial(key, Channel::Stdout).await?,
        dialler.dial(key, Channel::Stderr).await?,
    ];
    Ok((
        Sandbox::start(Spec {
            env,
            setup,
            closing,
            limits,
            allowed,
            in_container: true,
            ..Spec::new(command)
        })
        .await?,
        outputs,
    ))
}

async fn forward(mut from: impl AsyncRead + Unpin, mut to: Socket) {
    let _ = tokio::io::copy(&mut from, &mut to).await;
    let _ = to.shutdown().await;
    // Closing it with unread bytes would reset it, and lose the last of the output.
    let _ = tokio::io::copy(&mut to, &mut tokio::io::sink()).await;
}

async fn attend(
    line: &mut Line,
    (started, [out, err]): (Started, [Socket; 2]),
    dialler: Dialler,
    key: Key,
) -> Result<()> {
    let Started {
        mut sandbox,
        stdout,
        stderr,
        door,
        proxy,
    } = started;
    line.send(&FromPod::Started).await?;
    tokio::spawn(
        dialler
            .clone()
            .pass_on(sockets::of_unix(door), key, Channel::Door),
    );
    tokio::spawn(dialler.pass_on(sockets::of_tcp(proxy), key, Channel::Proxy));
    let control = sandbox.control();
    let outputs = [
        tokio::spawn(forward(stdout, out)),
        tokio::spawn(forward(stderr, err)),
    ];
    let outcome = loop {
        let done = tokio::select! {
            outcome = sandbox.wait() => break outcome?,
            request = line.receive() => match request? {
                ToPod::Stop { grace } => {
                    control.stop(grace);
                    continue;
                }
                ToPod::Allow(allowed) => {
                    control.allow(allowed);
                    continue;
                }
                ToPod::StartService { name, command } => control.start_service(&name, command).await,
                ToPod::StopService { name, grace } => control.stop_service(&name, grace).await,
                ToPod::Start(_) => bail!("the runner spoke out of turn"),
            },
        };
        if let Err(error) = done {
            tracing::warn!(%error, "a runtime service did not start or stop");
        }
    };
    let _ = timeout(CONNECT_WITHIN, join_all(outputs)).await;
    let closing = outcome
        .closing
        .as_ref()
        .map(|result| result.as_ref().map(drop).map_err(Clone::clone));
    line.send(&FromPod::Ended {
        ending: outcome.ending,
        closing,
    })
    .await?;
    if let Some(Ok(patch)) = outcome.closing {
        line.send_bytes(&patch).await?;
    }
    Ok(())
}
