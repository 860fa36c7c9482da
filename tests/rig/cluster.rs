//! The services as separate processes, with a gateway in front.

use std::{
    fs::{DirBuilder, File},
    io::{BufRead, BufReader},
    os::unix::fs::DirBuilderExt,
    process::Child,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use paddock_api::{Channel, ServiceName, Time};
use paddock_guard::Setup;
use paddock_keys::KeyDir;
use paddock_server::{Tls, connect};
use paddock_store::Location;
use serde_json::Value;
use strum::VariantArray;

use super::{
    Client, Paddock,
    database::Database,
    host::{Host, Settings},
};

#[derive(Clone)]
pub struct Shape {
    pub replicas: usize,
    /// One process for all four services, in place of one each.
    pub embedded: bool,
    pub env: Vec<(String, String)>,
    pub tls: Tls,
}

impl Default for Shape {
    fn default() -> Self {
        Self {
            replicas: 1,
            embedded: false,
            env: Vec::new(),
            tls: Tls::default(),
        }
    }
}

impl Shape {
    pub fn replicated() -> Self {
        Self {
            replicas: 2,
            ..Self::default()
        }
    }
}

pub struct Process {
    /// Empty for all four services.
    pub role: String,
    pub address: String,
    /// Its console's URL, if it has one.
    pub console: String,
    pub child: Child,
    peers: Vec<String>,
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Cluster {
    pub processes: Vec<Process>,
    /// Set up to reach the cluster as its operator.
    pub cli: Paddock,
    pub db: Database,
    /// With no credential. Each call goes to the next replica.
    pub bare: Client,
    pub admin: Client,
    shape: Shape,
    host: Option<Host>,
}

impl Cluster {
    pub async fn start(shape: Shape) -> Self {
        let cli = Paddock::new();
        let db = if shape.embedded {
            Database::Sqlite(cli.data().join("db"))
        } else {
            Database::create(&cli.data()).await
        };
        Self::on(cli, db, shape)
    }

    /// On whatever data is there already.
    pub fn on(mut cli: Paddock, db: Database, shape: Shape) -> Self {
        cli.env.clone_from(&shape.env);
        if let Database::Postgres(url) = &db {
            cli.set("PADDOCK_DATABASE_URL", url);
        }
        let nobody = Client(Channel::route([].into()));
        let mut cluster = Self {
            processes: Vec::new(),
            cli,
            db,
            bare: nobody.clone(),
            admin: nobody,
            shape: shape.clone(),
            host: None,
        };

        let roles: Vec<_> = if shape.embedded {
            vec![String::new()]
        } else {
            ServiceName::VARIANTS
                .iter()
                .map(ServiceName::to_string)
                .collect()
        };
        let mut peers = vec![Vec::new(); shape.replicas];
        for role in &roles {
            // Replicas start together, as they do in a deployment.
            let children: Vec<_> = peers
                .iter()
                .map(|peers| cluster.spawn(role, "127.0.0.1:0", peers))
                .collect();
            for (child, peers) in children.into_iter().zip(&mut peers) {
                let process = cluster.ready(role, child, peers.clone());
                peers.push(format!("--{role}-addr={}", process.address));
                cluster.processes.push(process);
            }
        }
        if !shape.embedded {
            let child = cluster.spawn("gateway", "127.0.0.1:0", &peers[0]);
            cluster
                .processes
                .push(cluster.ready("gateway", child, peers.remove(0)));
        }

        cluster.bare = Client(Channel::route(
            ServiceName::VARIANTS
                .iter()
                .map(|room| (*room, cluster.balanced(*room)))
                .collect(),
        ));
        cluster.admin = cluster.bare.as_caller(&cluster.token("admin"));
        let front = cluster.processes.last().unwrap().address.clone();
        let token = cluster.token("admin");
        cluster
            .cli
            .set("PADDOCK_ADDR", front)
            .set("PADDOCK_TOKEN", token);
        cluster
    }

    /// The services in this very process. On a runtime of one thread, their background work and their clock move only
    /// when [`Cluster::pass`] says.
    pub async fn here() -> Self {
        let cli = Paddock::new();
        let db = Database::create(&cli.data()).await;
        let keys = cli.data().join("keys");
        let mut private = DirBuilder::new();
        private
            .recursive(true)
            .mode(0o700)
            .create(&keys)
            .and(private.create(cli.data().join("db")))
            .unwrap();
        let location = match &db {
            Database::Sqlite(dir) => Location::Sqlite(dir.clone()),
            Database::Postgres(url) => Location::Postgres(url.as_str().into()),
        };
        let setup = Setup {
            location,
            keys: KeyDir::new(keys),
            console_url: String::new(),
            audit_retention: Duration::from_secs(400 * 86_400),
            rate_limit: std::num::NonZeroU32::MAX,
            storage_quota: 64 << 20,
        };
        let host = Host::start(
            ServiceName::VARIANTS,
            [].into(),
            Settings {
                setup,
                vault: None,
                oidc: None,
                max_in_flight: paddock_server::MAX_IN_FLIGHT,
            },
        )
        .await
        .unwrap();
        let bare = Client(host.api.clone());
        let mut cluster = Self {
            processes: Vec::new(),
            cli,
            db,
            admin: bare.clone(),
            bare,
            shape: Shape::default(),
            host: Some(host),
        };
        cluster.admin = cluster.bare.as_caller(&cluster.token("admin"));
        cluster
    }

    pub async fn pass(&self, seconds: u64) {
        Time::skip(Duration::from_secs(seconds));
        // Each round can leave something for the next to look at.
        for _ in 0..3 {
            self.host.as_ref().unwrap().catch_up().await;
        }
    }

    fn spawn(&self, role: &str, address: &str, peers: &[String]) -> Child {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.cli.home.path().join("servers.log"))
            .unwrap();
        let mut command =
            self.cli
                .command(&["serve", "--listen", address, "--console-listen=127.0.0.1:0"]);
        command
            .args(Some(role).filter(|role| !role.is_empty()))
            .args(peers)
            .stderr(log)
            .spawn()
            .unwrap()
    }

    fn ready(&self, role: &str, mut child: Child, peers: Vec<String>) -> Process {
        let mut said = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap);
        let line = said.next().unwrap_or_default();
        let address = line
            .trim()
            .strip_prefix("listening on ")
            .unwrap_or_else(|| panic!("{role} did not start:\n{}", self.logs()));
        let console = if role.is_empty() {
            said.next().unwrap().replace("console at ", "")
        } else {
            String::new()
        };
        Process {
            role: role.into(),
            address: address.into(),
            console,
            child,
            peers,
        }
    }

    fn balanced(&self, room: ServiceName) -> Channel {
        let hosts = self
            .processes
            .iter()
            .filter(|process| process.role.is_empty() || process.role == room.to_string());
        let replicas: Vec<_> = hosts
            .map(|process| connect(&process.address, &self.shape.tls).unwrap())
            .collect();
        let turn = Arc::new(AtomicUsize::new(0));
        Channel::new(move |request| {
            let response =
                replicas[turn.fetch_add(1, Ordering::Relaxed) % replicas.len()].send(request);
            async { Ok(response.await) }
        })
    }

    pub fn process(&mut self, role: &str) -> &mut Process {
        self.processes
            .iter_mut()
            .find(|process| process.role == role)
            .unwrap()
    }

    /// `kill -9`.
    pub fn kill(&mut self, index: usize) {
        self.processes[index].child.kill().unwrap();
        self.processes[index].child.wait().unwrap();
    }

    /// Starts a killed process again, at the same address.
    pub fn revive(&mut self, index: usize) {
        let Process {
            role,
            address,
            peers,
            ..
        } = &self.processes[index];
        self.processes[index] = self.ready(role, self.spawn(role, address, peers), peers.clone());
    }

    /// The token in one of the first start's files.
    pub fn token(&self, name: &str) -> String {
        std::fs::read_to_string(self.cli.data().join(format!("keys/{name}.token")))
            .unwrap()
            .trim()
            .to_owned()
    }

    pub fn logs(&self) -> String {
        std::fs::read_to_string(self.cli.home.path().join("servers.log")).unwrap()
    }

    /// The summaries in one service's audit log.
    pub async fn audit(&self, room: ServiceName) -> Vec<Value> {
        let hex = if matches!(self.db, Database::Sqlite(_)) {
            "hex(pack)"
        } else {
            "encode(pack, 'hex')"
        };
        let of = |table| {
            format!("SELECT CASE WHEN pack IS NULL THEN summary ELSE {hex} END FROM {table}")
        };
        let lines = |stored: String| match hex::decode(&stored) {
            Ok(pack) => paddock_store::audit::unpack(&pack).unwrap(),
            Err(_) => format!("0 {stored}"),
        };
        let stored: Vec<_> = self
            .db
            .query(
                room,
                &format!("{} UNION ALL {}", of("audit"), of("audit_new")),
            )
            .await
            .into_iter()
            .map(lines)
            .collect();
        stored
            .iter()
            .flat_map(|lines| lines.lines())
            .map(|line| line.split_once(' ').unwrap().1.parse().unwrap())
            .collect()
    }

    /// Asks every process to stop, and waits until each has stored its records and sent its spans.
    pub async fn shut_down(&mut self) {
        for process in self.processes.iter_mut().rev() {
            rustix::process::kill_process(
                rustix::process::Pid::from_child(&process.child),
                rustix::process::Signal::TERM,
            )
            .unwrap();
            let status =
                super::eventually("a server exits", async || process.child.try_wait().unwrap())
                    .await;
            assert!(status.success(), "{} ended with {status}", process.role);
        }
    }
}
