//! What makes a project, environment, skill or agent valid.

use std::{collections::BTreeSet, mem::take};

use std::time::Duration;

use paddock_api::{
    Error, Result, field,
    policy::{self as pb, AgentConfig, Environment, Project, Skill},
    secrets::Route,
};
use paddock_trust::{AnyId, CompanyId, Policy};
use prost::Message;

const MAX_SIZE: usize = 512 << 10;
const MAX_DESCRIPTION: usize = 4 << 10;
const MAX_ARGUMENT: usize = 64 << 10;
const MAX_ARGUMENTS: usize = 256;
const MAX_FILES: usize = 256;
const MAX_PATH: usize = 255;
const MAX_SERVICES: usize = 16;
const MAX_SKILLS: usize = 64;

/// The fields that every resource has.
pub struct Header<'a> {
    pub id: &'a mut String,
    pub name: &'a mut String,
    pub etag: &'a mut String,
    /// `None` for a kind that is no policy source.
    pub policy: Option<&'a mut Option<pb::Policy>>,
}

pub trait Resource: Message + Default + Clone + PartialEq {
    /// For a policy source, this is also its rank.
    const KIND: &'static str;

    fn header(&mut self) -> Header<'_>;

    fn check_name(name: &str) -> Result<&str> {
        field::name("name", name)
    }

    /// Checks the fields outside the header.
    fn check(&self) -> Result<()>;

    fn disabled(&self) -> bool {
        false
    }
}

/// A valid resource, with its header taken out.
pub struct Checked<R> {
    pub id: Option<AnyId>,
    pub name: String,
    pub etag: String,
    pub policy: Policy,
    pub rest: R,
}

impl<R: Resource> Checked<R> {
    pub fn label(&self) -> String {
        format!("{} `{}`", R::KIND, self.name)
    }
}

pub fn check_all<R: Resource>(company: CompanyId, resources: &[R]) -> Result<Vec<Checked<R>>> {
    let mut names = BTreeSet::new();
    let check = |resource: &R| {
        let mut rest = resource.clone();
        let header = rest.header();
        let name = R::check_name(header.name)
            .map_err(|error| error.about(R::KIND))?
            .to_owned();
        header.name.clear();
        let id = take(header.id);
        let etag = take(header.etag);
        let policy = header.policy.and_then(take);
        let label = format!("{} `{name}`", R::KIND);
        let checked = || {
            if !names.insert(name.clone()) {
                return Err(Error::invalid("name", "is given twice"));
            }
            if resource.encoded_len() > MAX_SIZE {
                return Err(Error::too_large(R::KIND, MAX_SIZE, "bytes"));
            }
            rest.check()?;
            let policy = super::policies::storable(company, policy.as_ref())?;
            Ok(Checked {
                id: field::optional_id("id", &id)?,
                name,
                etag,
                policy,
                rest,
            })
        };
        checked().map_err(|error| error.about(label))
    };
    resources.iter().map(check).collect()
}

macro_rules! header {
    ($($policy:ident)?) => {
        fn header(&mut self) -> Header<'_> {
            let policy = None$(.or(Some(&mut self.$policy)))?;
            Header { id: &mut self.id, name: &mut self.name, etag: &mut self.etag, policy }
        }
    };
}

pub(super) use header;

impl Resource for Project {
    const KIND: &'static str = "project";
    header!(policy);

    fn check(&self) -> Result<()> {
        field::variables("env", &self.env)
    }
}

impl Resource for Environment {
    const KIND: &'static str = "environment";
    header!();

    fn check(&self) -> Result<()> {
        field::count("services", self.services.len(), MAX_SERVICES)?;
        let mut names = BTreeSet::new();
        for service in &self.services {
            if !names.insert(field::name("services.name", &service.name)?) {
                return Err(Error::invalid("services.name", "is given twice"));
            }
            field::required("services.command", service.command.first())?;
            command("services.command", &service.command)?;
        }
        field::variables("env", &self.env)
    }
}

impl Resource for Skill {
    const KIND: &'static str = "skill";
    header!();

    fn check(&self) -> Result<()> {
        super::catalog::check_manifest(self)?;
        field::text("description", &self.description, MAX_DESCRIPTION)?;
        field::text("instructions", &self.instructions, MAX_SIZE).map(drop)
    }
}

impl Resource for AgentConfig {
    const KIND: &'static str = "agent";
    header!(policy);

    fn check(&self) -> Result<()> {
        command("command", &self.command)?;
        if !self.client.is_empty()
            && (!field::CLIENTS.contains(&self.client.as_str()) || !self.command.is_empty())
        {
            return Err(Error::invalid(
                "client",
                format!(
                    "must be one of {}, and stands in for a `command`",
                    field::CLIENTS.join(", ")
                ),
            ));
        }
        if !field::text("model", &self.model, MAX_PATH)?.is_empty() && self.client.is_empty() {
            return Err(Error::invalid("model", "is for an agent with a `client`"));
        }
        if Duration::from_secs(self.timeout_seconds.into()) > paddock_api::bounds::LONGEST_RUN {
            return Err(Error::invalid("timeout", "must be at most 7 days"));
        }
        field::text("image", &self.image, MAX_PATH)?;
        field::count("egress", self.egress.len(), field::MAX_LIST)?;
        self.egress
            .iter()
            .try_for_each(|entry| Route::for_egress(entry).map(drop))?;
        field::count("skill_ids", self.skill_ids.len(), MAX_SKILLS)?;
        field::count("instructions", self.instructions.len(), MAX_FILES)?;
        let mut paths = Vec::<&str>::new();
        for file in &self.instructions {
            let path = field::relative_path("instructions.path", &file.path, MAX_PATH)?;
            let is_within =
                |inner: &str, outer: &str| std::path::Path::new(inner).starts_with(outer);
            if paths
                .iter()
                .any(|other| is_within(path, other) || is_within(other, path))
            {
                return Err(Error::invalid(
                    "instructions.path",
                    "clashes with another file's",
                ));
            }
            paths.push(path);
            field::text("instructions.content", &file.content, MAX_SIZE)?;
        }
        field::variables("env", &self.env)
    }

    fn disabled(&self) -> bool {
        self.disabled
    }
}

fn command(name: &str, words: &[String]) -> Result<()> {
    field::count(name, words.len(), MAX_ARGUMENTS)?;
    words
        .iter()
        .try_for_each(|word| field::text(name, word, MAX_ARGUMENT).map(drop))
}
