//! What all configured resources have in common: projects, environments, skills, agents, tools,
//! guardrails, prices and model features.

use std::{collections::BTreeSet, mem::take};

use paddock_api::{Error, Result, field, policy as pb};
use paddock_trust::{AnyId, CompanyId, Policy, Reason};
use prost::Message;

use super::policies;

/// The largest resource, in bytes.
pub(super) const MAX_SIZE: usize = 512 << 10;
/// The most resources in one apply.
const MAX_APPLIED: usize = 2_000;

/// A kind of message that `paddock apply` declares.
pub trait Resource: Message + Default + Clone + PartialEq {
    /// The kind's stored name. For a policy source, it is also the source's rank.
    const KIND: &'static str;

    fn header(&mut self) -> ResourceHeader<'_>;

    fn check_name(name: &str) -> Result<&str> {
        field::name("name", name)
    }

    /// Checks the fields outside the header.
    fn check(&self) -> Result<()>;

    fn disabled(&self) -> bool {
        false
    }
}

/// The fields of a resource that are stored apart from the rest of its message.
pub struct ResourceHeader<'a> {
    pub id: &'a mut String,
    pub name: &'a mut String,
    pub etag: &'a mut String,
    /// `None` for a kind that has no policy.
    pub policy: Option<&'a mut Option<pb::Policy>>,
}

/// Implements [`Resource::header`]. A kind that has a `policy` field writes `header!(with_policy)`.
macro_rules! header {
    () => {
        fn header(&mut self) -> $crate::rules::resource::ResourceHeader<'_> {
            $crate::rules::resource::ResourceHeader {
                id: &mut self.id,
                name: &mut self.name,
                etag: &mut self.etag,
                policy: None,
            }
        }
    };
    (with_policy) => {
        fn header(&mut self) -> $crate::rules::resource::ResourceHeader<'_> {
            $crate::rules::resource::ResourceHeader {
                id: &mut self.id,
                name: &mut self.name,
                etag: &mut self.etag,
                policy: Some(&mut self.policy),
            }
        }
    };
}
pub(super) use header;

/// A valid resource that an admin wants stored.
pub struct ResourceSpec<R> {
    pub id: Option<AnyId>,
    pub name: String,
    pub etag: String,
    pub policy: Policy,
    /// The message, with its header cleared.
    pub body: R,
}

/// A resource as it is stored.
pub struct StoredResource<R> {
    pub id: AnyId,
    pub name: String,
    pub version: i64,
    pub policy: Policy,
    /// The message, with its header cleared.
    pub body: R,
}

impl<R: Resource> ResourceSpec<R> {
    /// Checks a list of one kind, in which no name may come twice.
    fn parse_all(company: CompanyId, resources: &[R]) -> Result<Vec<Self>> {
        let mut names = BTreeSet::new();
        let mut specs = Vec::new();
        for resource in resources {
            let mut resource = resource.clone();
            let name = R::check_name(resource.header().name)
                .map_err(|error| error.about(R::KIND))?
                .to_owned();
            let label = label::<R>(&name);
            if !names.insert(name) {
                return Err(Error::invalid("name", "is given twice").about(label));
            }
            specs.push(Self::parse(company, resource).map_err(|error| error.about(label))?);
        }
        Ok(specs)
    }

    fn parse(company: CompanyId, mut body: R) -> Result<Self> {
        if body.encoded_len() > MAX_SIZE {
            return Err(Error::too_large(R::KIND, MAX_SIZE, "bytes"));
        }
        let header = body.header();
        let id = take(header.id);
        let name = take(header.name);
        let etag = take(header.etag);
        let policy = header.policy.and_then(take);

        body.check()?;
        let policy = policies::parse_storable(company, policy.as_ref())?;
        Ok(Self {
            id: field::optional_id("id", &id)?,
            name,
            etag,
            policy,
            body,
        })
    }

    /// How an error names the resource.
    pub fn label(&self) -> String {
        label::<R>(&self.name)
    }

    /// Checks that this may replace `stored`, which has the same kind and name.
    pub fn check_replaces(&self, stored: &StoredResource<R>) -> Result<()> {
        field::etag(&self.etag, stored.version)?;
        if self.id.is_some_and(|id| id != stored.id) {
            let message = "that name has another id, and an id never changes";
            return Err(Error::new(Reason::AlreadyExists, message));
        }
        Ok(())
    }

    pub fn differs_from(&self, stored: &StoredResource<R>) -> bool {
        self.body != stored.body || self.policy != stored.policy
    }
}

fn label<R: Resource>(name: &str) -> String {
    format!("{} `{name}`", R::KIND)
}

impl<R: Resource> StoredResource<R> {
    /// The whole message, with its header filled in.
    pub fn into_message(self) -> R {
        let mut message = self.body;
        let header = message.header();
        *header.id = self.id.to_string();
        *header.name = self.name;
        *header.etag = self.version.to_string();
        if let Some(policy) = header.policy {
            *policy = Some(pb::Policy::from(&self.policy));
        }
        message
    }
}

/// The valid resources of one `ApplyConfig` request.
pub struct ConfigSpec {
    pub projects: Vec<ResourceSpec<pb::Project>>,
    pub environments: Vec<ResourceSpec<pb::Environment>>,
    pub skills: Vec<ResourceSpec<pb::Skill>>,
    pub agents: Vec<ResourceSpec<pb::AgentConfig>>,
    pub tools: Vec<ResourceSpec<pb::Tool>>,
    pub guardrails: Vec<ResourceSpec<pb::Guardrail>>,
    pub prices: Vec<ResourceSpec<pb::Price>>,
    pub model_features: Vec<ResourceSpec<pb::ModelFeature>>,
    /// The tools, guardrails, prices and model features to remove.
    pub removals: BTreeSet<AnyId>,
}

impl ConfigSpec {
    pub fn parse(company: CompanyId, request: &pb::ApplyConfigRequest) -> Result<Self> {
        let count = request.projects.len()
            + request.environments.len()
            + request.skills.len()
            + request.agents.len()
            + request.tools.len()
            + request.guardrails.len()
            + request.prices.len()
            + request.model_features.len();
        field::count("request", count, MAX_APPLIED)?;
        Ok(Self {
            projects: ResourceSpec::parse_all(company, &request.projects)?,
            environments: ResourceSpec::parse_all(company, &request.environments)?,
            skills: ResourceSpec::parse_all(company, &request.skills)?,
            agents: ResourceSpec::parse_all(company, &request.agents)?,
            tools: ResourceSpec::parse_all(company, &request.tools)?,
            guardrails: ResourceSpec::parse_all(company, &request.guardrails)?,
            prices: ResourceSpec::parse_all(company, &request.prices)?,
            model_features: ResourceSpec::parse_all(company, &request.model_features)?,
            removals: field::ids("remove_ids", &request.remove_ids)?,
        })
    }

    /// Whether it may change the company's tools, skills or guardrails.
    pub fn touches_catalog(&self) -> bool {
        !self.tools.is_empty()
            || !self.skills.is_empty()
            || !self.guardrails.is_empty()
            || !self.removals.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use paddock_trust::Id;

    use super::*;

    fn parse(names: &[&str]) -> Result<Vec<ResourceSpec<pb::Project>>> {
        let project = |name: &&str| pb::Project {
            name: (*name).into(),
            etag: "3".into(),
            ..pb::Project::default()
        };
        let projects: Vec<_> = names.iter().map(project).collect();
        ResourceSpec::parse_all(Id::generate(), &projects)
    }

    #[test]
    fn a_name_is_given_once() {
        assert_eq!(parse(&["web", "api"]).unwrap().len(), 2);
        let error = parse(&["web", "web"]).err().unwrap();
        assert!(error.message.contains("project `web`"));
        assert!(error.message.contains("is given twice"));
    }

    #[test]
    fn a_resource_replaces_only_the_version_and_the_id_that_it_names() {
        let mut spec = parse(&["web"]).unwrap().remove(0);
        let mut stored = StoredResource {
            id: Id::generate(),
            name: "web".into(),
            version: 3,
            policy: Policy::default(),
            body: pb::Project::default(),
        };
        assert!(spec.check_replaces(&stored).is_ok());
        assert!(!spec.differs_from(&stored));

        spec.id = Some(Id::generate());
        let other_id = spec.check_replaces(&stored).unwrap_err();
        assert_eq!(other_id.reason, Reason::AlreadyExists);

        spec.id = Some(stored.id);
        stored.version = 4;
        assert!(spec.check_replaces(&stored).is_err());
    }
}
