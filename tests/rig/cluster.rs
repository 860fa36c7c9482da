//! Starts the four services: as separate processes behind a router, as one process, or inside the
//! test's own process.

use std::{
    fs::{DirBuilder, File},
    io::{BufRead, BufReader},
    net::{Ipv4Addr, TcpListener},
    os::unix::fs::DirBuilderExt,
    process::Child,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use paddock_api::{Channel, ServiceName, Time};
use paddock_guard::Setup;
use paddock_host::{LocalServices, Settings, jobs};
use paddock_keys::KeyDir;
use paddock_server::{Tls, connect};
use paddock_store::Location;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use strum::VariantArray;

use super::{Client, Paddock, database::Database, eventually};

/// The argument of `paddock serve` that starts the router. The builds that the benchmarks compare
/// with may not know its other name, `router`.
const ROUTER: &str = "gateway";
/// The role of a process that hosts all four services.
const ALL_SERVICES: &str = "";

/// How a cluster is deployed.
#[derive(Clone)]
pub struct Topology {
    /// The number of processes for each service.
    pub replicas: usize,
    /// One process for all four services, in place of one each.
    pub embedded: bool,
    /// Environment variables for the servers and for the CLI.
    pub env: Vec<(String, String)>,
    pub tls: Tls,
    /// Gives each process an ops port, which [`Cluster::counter`] needs.
    pub metrics: bool,
}

impl Default for Topology {
    fn default() -> Self {
        Self {
            replicas: 1,
            embedded: false,
            env: Vec::new(),
            tls: Tls::default(),
            metrics: false,
        }
    }
}

impl Topology {
    /// One process for all four services, on SQLite.
    pub fn embedded() -> Self {
        Self {
            embedded: true,
            ..Self::default()
        }
    }

    /// Two processes for each service.
    pub fn replicated() -> Self {
        Self {
            replicas: 2,
            ..Self::default()
        }
    }
}

/// A running `paddock serve`. Dropping it kills the process.
pub struct Process {
    /// The argument of `paddock serve`: a service's name, the router's, or none for all services.
    pub role: String,
    pub address: String,
    /// Its console's URL, if it has one.
    pub console: String,
    pub child: Child,
    /// The flags that say where the services that it calls are.
    peers: Vec<String>,
    ops_address: Option<String>,
}

impl Process {
    fn hosts(&self, service: ServiceName) -> bool {
        self.role == ALL_SERVICES || self.role == service.to_string()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The running services, and clients that reach them.
pub struct Cluster {
    /// In the order in which they started: policy first, and the router last.
    pub processes: Vec<Process>,
    /// Set up to reach the cluster as its operator.
    pub cli: Paddock,
    pub db: Database,
    /// Calls with no credential. Each call goes to the next replica.
    pub bare: Client,
    /// Calls as the operator.
    pub admin: Client,
    shape: Topology,
    host: Option<LocalServices>,
}

impl Cluster {
    /// Starts the services on an empty database.
    pub async fn start(shape: Topology) -> Self {
        let cli = Paddock::new();
        let db = if shape.embedded {
            Database::Sqlite(cli.data().join("db"))
        } else {
            Database::create(&cli.data()).await
        };
        Self::on(cli, db, shape)
    }

    /// Starts the services on whatever data `db` has already.
    pub fn on(mut cli: Paddock, db: Database, shape: Topology) -> Self {
        cli.env.clone_from(&shape.env);
        if let Database::Postgres(url) = &db {
            cli.set("PADDOCK_DATABASE_URL", url);
        }
        let unconnected = Client(Channel::route([].into()));
        let mut cluster = Self {
            processes: Vec::new(),
            cli,
            db,
            bare: unconnected.clone(),
            admin: unconnected,
            shape,
            host: None,
        };
        cluster.start_processes();
        cluster.connect_clients();
        cluster
    }

    fn start_processes(&mut self) {
        // Each replica calls the replicas of the other services that have the same number.
        let mut peers_of_replicas = vec![Vec::new(); self.shape.replicas];
        if self.shape.embedded {
            self.start_replicas(ALL_SERVICES, &mut peers_of_replicas);
            return;
        }
        for service in ServiceName::VARIANTS {
            self.start_replicas(&service.to_string(), &mut peers_of_replicas);
        }
        self.start_replicas(ROUTER, &mut peers_of_replicas[..1]);
    }

    /// Starts one process for each list of peers, and adds the process to that list.
    fn start_replicas(&mut self, role: &str, peers_of_replicas: &mut [Vec<String>]) {
        // Replicas start together, as they do in a deployment.
        let replicas: Vec<_> = peers_of_replicas
            .iter()
            .map(|peers| self.spawn(role, "127.0.0.1:0", peers))
            .collect();
        for (mut process, peers) in replicas.into_iter().zip(peers_of_replicas) {
            self.wait_until_listening(&mut process);
            peers.push(format!("--{role}-addr={}", process.address));
            self.processes.push(process);
        }
    }

    fn connect_clients(&mut self) {
        let routes = ServiceName::VARIANTS
            .iter()
            .map(|service| (*service, self.round_robin(*service)))
            .collect();
        let admin_token = self.token("admin");
        self.bare = Client(Channel::route(routes));
        self.admin = self.bare.as_caller(&admin_token);
        let front = self.processes.last().unwrap();
        self.cli
            .set("PADDOCK_ADDR", &front.address)
            .set("PADDOCK_TOKEN", admin_token);
    }

    /// Starts the services in the test's own process. On a runtime of one thread, their clock and
    /// their background work move only in [`Cluster::advance_clock`].
    pub async fn in_process() -> Self {
        let cli = Paddock::new();
        let db = Database::create(&cli.data()).await;
        let keys = cli.data().join("keys");
        for dir in [&keys, &cli.data().join("db")] {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(dir)
                .unwrap();
        }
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
        let settings = Settings {
            setup,
            vault: None,
            oidc: None,
            max_in_flight: paddock_server::MAX_IN_FLIGHT,
        };
        let host = LocalServices::start_all(settings).await.unwrap();
        let bare = Client(host.api.clone());
        let mut cluster = Self {
            processes: Vec::new(),
            cli,
            db,
            admin: bare.clone(),
            bare,
            shape: Topology::default(),
            host: Some(host),
        };
        cluster.admin = cluster.bare.as_caller(&cluster.token("admin"));
        cluster
    }

    /// Moves the clock of in-process services on, and does the background work that is then due.
    #[cfg(feature = "test-controls")]
    pub async fn advance_clock(&self, seconds: u64) {
        Time::skip(Duration::from_secs(seconds));
        // Each round can leave something for the next to look at.
        for _ in 0..3 {
            jobs::catch_up(self.host.as_ref().unwrap()).await;
        }
    }

    fn spawn(&self, role: &str, address: &str, peers: &[String]) -> Process {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.cli.home.path().join("servers.log"))
            .unwrap();
        let mut command = self.cli.command(&["serve"]);
        command.args(["--listen", address, "--console-listen=127.0.0.1:0"]);
        if role != ALL_SERVICES {
            command.arg(role);
        }
        let ops_address = self.shape.metrics.then(unused_address);
        if let Some(ops_address) = &ops_address {
            command.env("PADDOCK_OPS_LISTEN", ops_address);
        }
        Process {
            role: role.into(),
            address: address.into(),
            console: String::new(),
            child: command.args(peers).stderr(log).spawn().unwrap(),
            peers: peers.to_vec(),
            ops_address,
        }
    }

    /// Reads the addresses that a server prints once it is ready.
    fn wait_until_listening(&self, process: &mut Process) {
        let stdout = process.child.stdout.take().unwrap();
        let mut lines = BufReader::new(stdout).lines().map(Result::unwrap);
        let first_line = lines.next().unwrap_or_default();
        let Some(address) = first_line.trim().strip_prefix("listening on ") else {
            panic!("{} did not start:\n{}", process.role, self.logs());
        };
        process.address = address.into();
        if process.role == ALL_SERVICES {
            process.console = lines.next().unwrap().replace("console at ", "");
        }
    }

    /// A channel that sends each call to the next replica of `service`.
    fn round_robin(&self, service: ServiceName) -> Channel {
        let replicas: Vec<_> = self
            .processes
            .iter()
            .filter(|process| process.hosts(service))
            .map(|process| connect(&process.address, &self.shape.tls).unwrap())
            .collect();
        let calls = AtomicUsize::new(0);
        Channel::new(move |request| {
            let replica = calls.fetch_add(1, Ordering::Relaxed) % replicas.len();
            let response = replicas[replica].send(request);
            async { Ok(response.await) }
        })
    }

    /// The first process that has this role.
    pub fn process(&mut self, role: &str) -> &mut Process {
        self.processes
            .iter_mut()
            .find(|process| process.role == role)
            .unwrap()
    }

    /// The indexes of the processes that host `service`, for [`Cluster::kill`].
    pub fn replicas_of(&self, service: ServiceName) -> Vec<usize> {
        (0..self.processes.len())
            .filter(|index| self.processes[*index].hosts(service))
            .collect()
    }

    /// Kills a process as `kill -9` does.
    pub fn kill(&mut self, index: usize) {
        self.processes[index].child.kill().unwrap();
        self.processes[index].child.wait().unwrap();
    }

    /// Starts a killed process again, at the same address.
    pub fn restart(&mut self, index: usize) {
        let killed = &self.processes[index];
        let mut process = self.spawn(&killed.role, &killed.address, &killed.peers);
        self.wait_until_listening(&mut process);
        self.processes[index] = process;
    }

    /// Kills every replica of `service`.
    pub fn kill_service(&mut self, service: ServiceName) {
        for index in self.replicas_of(service) {
            self.kill(index);
        }
    }

    /// Starts every replica of a killed service again.
    pub fn restart_service(&mut self, service: ServiceName) {
        for index in self.replicas_of(service) {
            self.restart(index);
        }
    }

    /// Reads a token that the first start wrote: `admin`, or a service's name.
    pub fn token(&self, name: &str) -> String {
        std::fs::read_to_string(self.cli.data().join(format!("keys/{name}.token")))
            .unwrap()
            .trim()
            .to_owned()
    }

    /// What all the servers have written to standard error.
    pub fn logs(&self) -> String {
        std::fs::read_to_string(self.cli.home.path().join("servers.log")).unwrap()
    }

    /// The sum of a counter, such as `name{label="value"}`, over the replicas of `service`.
    pub async fn counter(&self, service: ServiceName, series: &str) -> u64 {
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let mut total = 0;
        for process in self.processes.iter().filter(|one| one.hosts(service)) {
            let url = format!("http://{}/metrics", process.ops_address.as_ref().unwrap());
            let metrics = http.get(url).send().await.unwrap().text().await.unwrap();
            if let Some(value) = metrics.lines().find_map(|line| line.strip_prefix(series)) {
                total += value.trim().parse::<u64>().unwrap();
            }
        }
        total
    }

    /// The summaries in one service's audit log, read from its tables.
    pub async fn audit(&self, service: ServiceName) -> Vec<Value> {
        let pack_as_hex = match self.db {
            Database::Sqlite(_) => "hex(pack)",
            Database::Postgres(_) => "encode(pack, 'hex')",
        };
        let select = format!("SELECT CASE WHEN pack IS NULL THEN summary ELSE {pack_as_hex} END");
        let statement = format!("{select} FROM audit UNION ALL {select} FROM audit_new");
        let mut summaries = Vec::new();
        for row in self.db.query(service, &statement).await {
            let Ok(pack) = hex::decode(&row) else {
                summaries.push(row.parse().unwrap());
                continue;
            };
            // A pack has a line for each record: a number, and then the summary.
            for line in paddock_store::audit::unpack(&pack).unwrap().lines() {
                let (_, summary) = line.split_once(' ').unwrap();
                summaries.push(summary.parse().unwrap());
            }
        }
        summaries
    }

    /// Asks every process to stop, and waits until each has stored its records and sent its spans.
    pub async fn shut_down(&mut self) {
        for process in self.processes.iter_mut().rev() {
            let child = &mut process.child;
            kill_process(Pid::from_child(child), Signal::TERM).unwrap();
            let status = eventually("a server exits", async || child.try_wait().unwrap()).await;
            assert!(status.success(), "{} ended with {status}", process.role);
        }
    }
}

/// A loopback address for a server that cannot report the port that it was given. The IP address
/// is random, so that no other test takes the port before the server does.
fn unused_address() -> String {
    let ip = Ipv4Addr::new(127, fastrand::u8(1..255), fastrand::u8(..), 1);
    let listener = TcpListener::bind((ip, 0)).unwrap();
    listener.local_addr().unwrap().to_string()
}
