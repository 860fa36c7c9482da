//! The table of bindings.

use std::collections::{BTreeMap, BTreeSet};

use paddock_api::{
    Error, Result, Time, common,
    field::or_empty,
    secrets::{self as pb, Route},
};
use paddock_guard::{Permit, Write};
use paddock_store::{
    Conn, Lenient, ListQuery, Page, PageRequest, Proto, ProtoRef, Table, Text, check_lists,
    list::equals, row, statements,
};
use paddock_trust::{
    AgentId, AnyId, BindingId, CompanyId, EnvOwner, EnvironmentId, Id, ProjectId, RunId, SecretId,
    table::{Bound, ManageSecrets, Mode, ReadSecretUse},
};

use super::versions::EnvelopeColumns;
use crate::rules::{
    BindingSpec, BrokeredBinding, FetchByName, ResolvedBinding, RunTargets, VersionRef,
};

row! {
    struct BindingRow {
        id: BindingId,
        company_id: CompanyId,
        name: String,
        secret_id: SecretId,
        version: Option<u32>,
        owner: Text<EnvOwner>,
        target_id: AnyId,
        mode: Text<Mode>,
        env_name: Option<String>,
        route: Proto<Route>,
        run_id: Option<RunId>,
    }

    /// The columns of [`RESOLVED_COLUMNS`].
    struct ResolvedRow {
        binding: BindingRow,
        disabled: bool,
        used_version: u32,
        envelope: EnvelopeColumns,
    }

    /// A [`Lookup`], with the number by which its result comes back.
    struct LookupRow<'a> {
        number: u32,
        secret_name: &'a str,
        company_id: Option<CompanyId>,
        owner: String,
        target_id: AnyId,
    }

    /// What a [`Lookup`] found. A damaged binding fails only the callers who asked for it.
    struct FoundRow {
        number: u32,
        resolved: Lenient<ResolvedRow>,
    }
}

impl BindingRow {
    fn bound(&self) -> Bound {
        Bound {
            id: self.id,
            company: self.company_id,
            mode: self.mode.0,
            owner: self.owner.0,
            target: self.target_id,
            run: self.run_id,
        }
    }

    fn into_message(self) -> pb::Binding {
        let route = self.route.0;
        let owner = match self.owner.0 {
            EnvOwner::Agent => common::Owner::Agent,
            EnvOwner::Project => common::Owner::Project,
            EnvOwner::Environment => common::Owner::Environment,
            // The API has no such owner, so no stored binding has it.
            EnvOwner::Routine => common::Owner::Unspecified,
        };
        pb::Binding {
            id: self.id.to_string(),
            name: self.name,
            secret_id: self.secret_id.to_string(),
            version: self.version.unwrap_or_default(),
            owner: owner.into(),
            target_id: self.target_id.to_string(),
            mode: pb::Mode::from(self.mode.0).into(),
            env_name: self.env_name.unwrap_or_default(),
            run_id: or_empty(self.run_id),
            route: Some(route).filter(|route| !route.host.is_empty()),
        }
    }
}

impl From<ResolvedRow> for ResolvedBinding {
    fn from(row: ResolvedRow) -> Self {
        Self {
            bound: row.binding.bound(),
            version: VersionRef {
                company: row.binding.company_id,
                secret: row.binding.secret_id,
                version: row.used_version,
            },
            envelope: row.envelope.into(),
            disabled: row.disabled,
            env_name: row.binding.env_name.unwrap_or_default(),
            route: row.binding.route.0,
        }
    }
}

/// Joins each binding `b` to its secret `s`, and to the version `v` that it leads to now.
const JOIN_VERSION: &str = "JOIN secrets s ON s.id = b.secret_id
    JOIN versions v ON v.secret_id = s.id AND v.version = COALESCE(b.version, s.latest_version)";

const RESOLVED_COLUMNS: &str =
    "b.*, s.disabled, v.version AS used_version, v.master_key_id, v.wrapped_key, v.sealed";

statements! {
    fn select_resolved(company: Option<CompanyId>, id: BindingId) -> Read<ResolvedRow> {
        "SELECT {RESOLVED_COLUMNS} FROM bindings b {JOIN_VERSION}
         WHERE b.company_id = {company} AND b.id = {id}"
    }

    /// `|| ''` keeps both engines from going through all the company's bindings to save a sort.
    fn select_fetched(lookups: Table<LookupRow<'_>>) -> Read<FoundRow> {
        "SELECT asked.number, {RESOLVED_COLUMNS}
         FROM {lookups} AS asked
         JOIN bindings b ON b.id = (
             SELECT one.id FROM bindings one JOIN secrets named ON named.id = one.secret_id
             WHERE named.name = asked.secret_name AND one.company_id || '' = asked.company_id
               AND one.owner = asked.owner AND one.target_id = asked.target_id
               AND one.mode = 'fetched'
             ORDER BY one.name LIMIT 1
         )
         {JOIN_VERSION}"
    }

    fn select_injected(
        company: CompanyId,
        agent: AgentId,
        project: Option<ProjectId>,
    ) -> Read<BindingRow> {
        "SELECT * FROM bindings
         WHERE company_id = {company} AND mode = 'injected'
           AND (owner = 'environment' OR target_id IN ({agent}, {project}))
         ORDER BY name"
    }

    fn select_brokered(
        company: CompanyId,
        agent: AgentId,
        project: Option<ProjectId>,
        environment: Option<EnvironmentId>,
    ) -> Read<BindingRow> {
        "SELECT b.* FROM bindings b {JOIN_VERSION}
         WHERE b.company_id = {company}
           AND ((owner = 'agent' AND target_id = {agent})
                OR (owner = 'project' AND target_id = {project})
                OR (owner = 'environment' AND target_id = {environment}))
           AND mode = 'brokered'
         ORDER BY run_id IS NULL, owner = 'agent' DESC, owner = 'project' DESC, b.name"
    }

    fn upsert_binding(
        id: BindingId,
        company: CompanyId,
        name: &str,
        secret: SecretId,
        version: Option<u32>,
        owner: Text<EnvOwner>,
        target: AnyId,
        mode: Text<Mode>,
        env_name: Option<&str>,
        route: Option<ProtoRef<'_, Route>>,
        run: Option<RunId>,
        now: Time,
    ) -> Write<BindingRow> {
        "INSERT INTO bindings (id, company_id, name, secret_id, version, owner, target_id, mode,
                               env_name, route, run_id, created_at)
         VALUES ({id}, {company}, {name}, {secret}, {version}, {owner}, {target}, {mode},
                 {env_name}, {route}, {run}, {now})
         ON CONFLICT (company_id, name) DO UPDATE
         SET secret_id = excluded.secret_id, version = excluded.version, owner = excluded.owner,
             target_id = excluded.target_id, mode = excluded.mode, env_name = excluded.env_name,
             route = excluded.route, run_id = excluded.run_id
         RETURNING *"
    }

    fn delete_binding(company: CompanyId, id: BindingId) -> Write {
        "DELETE FROM bindings WHERE id = {id} AND company_id = {company}"
    }
}

/// The binding with `id` in the caller's `company`. A caller in no company finds none.
pub async fn resolve(
    conn: &mut Conn,
    company: Option<CompanyId>,
    id: BindingId,
) -> Result<Option<ResolvedBinding>> {
    let row = select_resolved(company, id).optional(conn).await?;
    Ok(row.map(ResolvedBinding::from))
}

/// One place to look for a `fetched` binding: a secret's name, and one target.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Lookup<'a> {
    secret_name: &'a str,
    company: Option<CompanyId>,
    owner: String,
    target: AnyId,
}

impl<'a> Lookup<'a> {
    /// The places to look for `fetch`, in order of precedence. Only a run has any.
    fn all_for(fetch: &FetchByName<'a>) -> Vec<Self> {
        let Some(run) = fetch.user.run() else {
            return Vec::new();
        };
        let targets = RunTargets::of(run).by_precedence();
        targets
            .into_iter()
            .map(|target| Self {
                secret_name: fetch.name,
                company: fetch.user.company,
                owner: target.owner.to_string(),
                target: target.id,
            })
            .collect()
    }

    fn to_row(&self, number: u32) -> LookupRow<'a> {
        LookupRow {
            number,
            secret_name: self.secret_name,
            company_id: self.company,
            owner: self.owner.clone(),
            target_id: self.target,
        }
    }
}

/// The result of one statement that looked for the `fetched` bindings of many callers.
pub struct FetchedBindings<'a> {
    numbers: BTreeMap<Lookup<'a>, u32>,
    /// By the numbers of the lookups that found a binding. `None` is a damaged one.
    found: BTreeMap<u32, Option<ResolvedBinding>>,
}

impl<'a> FetchedBindings<'a> {
    /// Looks for the bindings of all `fetches`. A lookup that several of them share is made once.
    pub async fn read(conn: &mut Conn, fetches: &[FetchByName<'a>]) -> Result<Self> {
        let lookups: BTreeSet<_> = fetches.iter().flat_map(Lookup::all_for).collect();
        let numbers: BTreeMap<_, _> = lookups.into_iter().zip(0..).collect();
        let rows = numbers
            .iter()
            .map(|(lookup, number)| lookup.to_row(*number))
            .collect();

        let mut found = BTreeMap::new();
        for row in select_fetched(Table(rows)).all(conn).await? {
            found.insert(row.number, row.resolved.0.map(ResolvedBinding::from));
        }
        Ok(Self { numbers, found })
    }

    /// The binding that takes precedence for one of the fetches that were read, if it has any.
    pub fn get(&self, fetch: &FetchByName<'a>) -> Result<Option<ResolvedBinding>> {
        for lookup in Lookup::all_for(fetch) {
            let number = self.numbers.get(&lookup);
            match number.and_then(|number| self.found.get(number)) {
                Some(Some(binding)) => return Ok(Some(binding.clone())),
                Some(None) => return Err(Error::internal("a binding cannot be read")),
                None => {}
            }
        }
        Ok(None)
    }
}

/// The injected bindings that may apply to a run of `agent` on the permit's issue. Only policy
/// knows the agent's environment, so these include every environment's, and policy picks.
pub async fn injected<A>(permit: &Permit<A>, agent: AgentId) -> Result<Vec<pb::Binding>> {
    let query = select_injected(permit.company(), agent, permit.target()?.project);
    let rows = query.all(&mut permit.reader()).await?;
    Ok(rows.into_iter().map(BindingRow::into_message).collect())
}

/// The brokered bindings of `targets`, in order of precedence. Those for one run come first.
pub async fn brokered(
    conn: &mut Conn,
    company: CompanyId,
    targets: RunTargets,
) -> Result<Vec<BrokeredBinding>> {
    let query = select_brokered(company, targets.agent, targets.project, targets.environment);
    let mut bindings = Vec::new();
    for row in query.all(conn).await? {
        bindings.push(BrokeredBinding {
            bound: row.bound(),
            message: row.into_message(),
        });
    }
    Ok(bindings)
}

/// Adds the binding, or replaces the one with its name, which keeps its id. Returns it as stored.
pub async fn put(tx: &mut Write<'_, ManageSecrets>, spec: &BindingSpec) -> Result<pb::Binding> {
    let upsert = upsert_binding(
        spec.id.unwrap_or_else(BindingId::generate),
        tx.permit().company(),
        &spec.name,
        spec.secret,
        spec.version,
        Text(spec.owner),
        spec.target,
        Text(spec.mode),
        spec.env_name.as_deref(),
        spec.route.as_ref().map(ProtoRef),
        spec.run,
        Time::now(),
    );
    Ok(upsert.one(tx).await?.into_message())
}

pub async fn remove(tx: &mut Write<'_, ManageSecrets>, id: BindingId) -> Result<()> {
    let company = tx.permit().company();
    if delete_binding(company, id).execute(tx).await? == 0 {
        return Err(Error::not_found(&format!("binding as {id}")));
    }
    Ok(())
}

fn bindings(
    company: CompanyId,
    name: Option<&str>,
    secret: Option<SecretId>,
) -> ListQuery<BindingRow> {
    ListQuery::table("bindings")
        .in_company(company)
        .filter(name.map(|name| equals("name", name)))
        .filter(secret.map(|secret| equals("secret_id", secret)))
}

check_lists!(bindings(Id::generate(), Some("name"), Some(Id::generate())));

pub async fn list(
    permit: &Permit<ReadSecretUse>,
    name: Option<&str>,
    secret: Option<SecretId>,
    page: PageRequest<'_>,
) -> Result<Page<pb::Binding>> {
    bindings(permit.company(), name, secret)
        .page(&mut permit.reader(), page, |row| {
            Ok(Some(row.into_message()))
        })
        .await
}
