//! The names that admins have given to things, by id.

use paddock_api::{
    Channel, Result, all,
    common::{Actor, ActorKind},
    policy::{ListAgentsRequest, ListPeopleRequest, ListProjectsRequest, Project},
};

use crate::parts::short;

pub struct Names {
    pub agents: Vec<(String, String)>,
    pub people: Vec<(String, String)>,
    pub projects: Vec<Project>,
    known: std::collections::HashMap<String, String>,
}

impl Names {
    pub async fn load(api: &Channel) -> Result<Self> {
        let (agents, projects, people) = tokio::try_join!(
            async {
                Result::<_>::Ok(all!(
                    api.config(),
                    list_agents,
                    ListAgentsRequest::default(),
                    agents
                ))
            },
            async {
                Ok(all!(
                    api.config(),
                    list_projects,
                    ListProjectsRequest::default(),
                    projects
                ))
            },
            async {
                Ok(all!(
                    api.access(),
                    list_people,
                    ListPeopleRequest::default(),
                    people
                ))
            },
        )?;
        let mut agents: Vec<_> = agents
            .into_iter()
            .map(|agent| (agent.id, agent.name))
            .collect();
        agents.sort_by(|a, b| a.1.cmp(&b.1));
        let people: Vec<_> = people
            .into_iter()
            .map(|person| (person.id, person.name))
            .collect();
        let others = projects
            .iter()
            .map(|project| (project.id.clone(), project.name.clone()))
            .chain(people.clone());
        Ok(Self {
            known: others.chain(agents.clone()).collect(),
            agents,
            people,
            projects,
        })
    }

    pub fn extend(&mut self, more: impl IntoIterator<Item = (String, String)>) {
        self.known.extend(more);
    }

    pub fn of(&self, id: &str) -> String {
        self.known
            .get(id)
            .map_or_else(|| short(id).into(), Clone::clone)
    }

    pub fn actor(&self, actor: &Actor) -> String {
        match actor.kind() {
            ActorKind::Person => self.of(&actor.id),
            ActorKind::Service => "Paddock".into(),
            kind => format!("{} {}", crate::parts::spaced(kind), short(&actor.id)),
        }
    }
}
