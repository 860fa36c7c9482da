//! Looks up the names that admins have given to agents, people and projects.

use std::collections::HashMap;

use paddock_api::{
    Channel, Result, all,
    common::{Actor, ActorKind},
    policy::{ListAgentsRequest, ListPeopleRequest, ListProjectsRequest, Project},
};

use crate::widgets::{
    forms::SelectOption,
    text::{short_id, with_spaces},
};

/// The company's names, as they were when the request began.
pub struct Names {
    /// Each agent's id and name, ordered by name.
    pub agents: Vec<SelectOption>,
    /// Each person's id and name.
    pub people: Vec<SelectOption>,
    pub projects: Vec<Project>,
    by_id: HashMap<String, String>,
}

impl Names {
    pub async fn load(api: &Channel) -> Result<Self> {
        let (agents, projects, people) =
            tokio::try_join!(list_agents(api), list_projects(api), list_people(api))?;
        let mut by_id = HashMap::new();
        for project in &projects {
            by_id.insert(project.id.clone(), project.name.clone());
        }
        for named in people.iter().chain(&agents) {
            by_id.insert(named.value.clone(), named.label.clone());
        }
        Ok(Self {
            agents,
            people,
            projects,
            by_id,
        })
    }

    /// Adds the name of something that only one page needs.
    pub fn insert(&mut self, id: String, name: String) {
        self.by_id.insert(id, name);
    }

    /// Returns the name for an id, or else the id's short form.
    pub fn of(&self, id: &str) -> String {
        match self.by_id.get(id) {
            Some(name) => name.clone(),
            None => short_id(id).into(),
        }
    }

    /// Says who someone is.
    pub fn actor(&self, actor: &Actor) -> String {
        match actor.kind() {
            ActorKind::Person => self.of(&actor.id),
            ActorKind::Service => "Paddock".into(),
            kind => format!("{} {}", with_spaces(kind), short_id(&actor.id)),
        }
    }
}

async fn list_agents(api: &Channel) -> Result<Vec<SelectOption>> {
    let request = ListAgentsRequest::default();
    let mut options = Vec::new();
    for agent in all!(api.config(), list_agents, request, agents) {
        options.push(SelectOption::new(agent.id, agent.name));
    }
    options.sort_by(|a, b| a.label.cmp(&b.label));
    Ok(options)
}

async fn list_people(api: &Channel) -> Result<Vec<SelectOption>> {
    let request = ListPeopleRequest::default();
    let mut options = Vec::new();
    for person in all!(api.access(), list_people, request, people) {
        options.push(SelectOption::new(person.id, person.name));
    }
    Ok(options)
}

async fn list_projects(api: &Channel) -> Result<Vec<Project>> {
    let request = ListProjectsRequest::default();
    Ok(all!(api.config(), list_projects, request, projects))
}
