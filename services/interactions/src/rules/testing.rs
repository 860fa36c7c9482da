//! Payloads, callers and cards for the unit tests.

use paddock_api::{
    Time,
    interactions::{
        CheckboxConfirmation, Choice, Confirmation, ItemVerdicts, Judgement, Payload, Question,
        Questions, SuggestedTasks, Task, payload::Kind,
    },
};
use paddock_trust::{AgentId, Id, Identity, Lineage, Resolution, Role, Run, RunKind, Standing};

use super::{Card, CardDraft};

fn payload(kind: Kind) -> Payload {
    Payload { kind: Some(kind) }
}

pub fn choices(ids: &[&str]) -> Vec<Choice> {
    let choice = |id: &&str| Choice {
        id: (*id).into(),
        label: "label".into(),
    };
    ids.iter().map(choice).collect()
}

pub fn confirmation(prompt: &str) -> Payload {
    payload(Kind::RequestConfirmation(Confirmation {
        prompt: prompt.into(),
        ..Confirmation::default()
    }))
}

pub fn checkboxes(ids: &[&str], min_selected: u32, max_selected: u32) -> Payload {
    payload(Kind::RequestCheckboxConfirmation(CheckboxConfirmation {
        prompt: "which?".into(),
        options: choices(ids),
        min_selected,
        max_selected,
        ..CheckboxConfirmation::default()
    }))
}

pub fn questions(question: Question) -> Payload {
    payload(Kind::AskUserQuestions(Questions {
        prompt: "tell me".into(),
        questions: vec![question],
    }))
}

/// Items whose rejection needs a reason.
pub fn items(ids: &[&str]) -> Payload {
    payload(Kind::RequestItemVerdicts(ItemVerdicts {
        prompt: "judge these".into(),
        items: choices(ids),
        require_reason_on: vec![Judgement::Reject.into()],
    }))
}

pub fn task(id: &str, parent_id: &str) -> Task {
    Task {
        id: id.into(),
        parent_id: parent_id.into(),
        title: "title".into(),
        ..Task::default()
    }
}

pub fn tasks(tasks: impl Into<Vec<Task>>) -> Payload {
    payload(Kind::SuggestTasks(SuggestedTasks {
        prompt: "do these?".into(),
        tasks: tasks.into(),
    }))
}

fn standing(identity: Identity) -> Standing {
    Standing {
        company: Some(Id::generate()),
        identity,
        resolution: Resolution::Standard,
    }
}

pub fn person() -> Standing {
    standing(Identity::Person {
        id: Id::generate(),
        role: Role::Approver,
        operator: false,
    })
}

/// A new run of `agent`, with standard trust.
pub fn run_of(agent: AgentId) -> Standing {
    standing(Identity::Run(Run {
        id: Id::generate(),
        kind: RunKind::Task,
        agent,
        issue: Id::generate(),
        parent: None,
        project: None,
        environment: None,
        tainted: false,
        started_contained: false,
        sponsor: None,
    }))
}

pub fn draft(payload: Payload) -> CardDraft {
    CardDraft {
        payload,
        ..CardDraft::default()
    }
}

/// A card that `creator` made at time zero.
pub fn card(creator: &Standing, draft: CardDraft) -> Card {
    let issue = Lineage::of_new(Id::generate(), Id::generate(), None, None);
    Card::new(Id::generate(), &issue, creator, draft, Time(0)).unwrap()
}
