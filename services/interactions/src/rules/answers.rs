//! Decides which answers fit which kind of card, and what each makes of it.
//!
//! No error repeats the card's text, because whoever reads the error may not be allowed that text.

use std::collections::BTreeSet;

use paddock_api::{
    Error, Result, field,
    interactions::{
        Answer, CardState, CheckboxConfirmation, Choice, ItemVerdict, ItemVerdicts, Judgement,
        Outcome, Payload, Question, Questions, SuggestedTasks, payload::Kind,
    },
};
use paddock_trust::Reason;

use super::payloads::MAX_ITEMS;

/// The longest reason or free-text answer, in bytes.
pub const MAX_TEXT: usize = 4 << 10;

/// What someone does to a pending card.
pub enum Verb {
    /// Accepts it, with a selection if its kind has one.
    Accept(Outcome),
    Reject,
    /// Answers its questions.
    Respond(Vec<Answer>),
    /// Gives verdicts on some or all of its items.
    Judge(Vec<ItemVerdict>),
    Withdraw,
}

/// A card's state and outcome after a verb.
#[derive(Debug)]
pub struct Transition {
    pub state: CardState,
    pub outcome: Outcome,
}

impl Verb {
    /// Applies the verb to a pending card that has `payload`, and the outcome `so_far`.
    pub(super) fn apply(self, payload: &Payload, so_far: &Outcome) -> Result<Transition> {
        if matches!(self, Self::Withdraw) {
            return Ok(Transition {
                state: CardState::Cancelled,
                outcome: so_far.clone(),
            });
        }
        // A stored payload has no kind only when the key that sealed it is gone.
        let Some(kind) = &payload.kind else {
            let error = Error::new(Reason::SecretUnreadable, paddock_guard::UNREADABLE);
            return Err(error.next("withdraw the card"));
        };
        match (self, kind) {
            (
                Self::Reject,
                Kind::RequestConfirmation(_)
                | Kind::RequestCheckboxConfirmation(_)
                | Kind::SuggestTasks(_),
            ) => Ok(Transition {
                state: CardState::Rejected,
                outcome: Outcome::default(),
            }),
            (Self::Accept(outcome), Kind::RequestConfirmation(_)) => accept_confirmation(outcome),
            (Self::Accept(outcome), Kind::RequestCheckboxConfirmation(card)) => {
                accept_checkboxes(card, outcome)
            }
            (Self::Accept(outcome), Kind::SuggestTasks(card)) => accept_tasks(card, outcome),
            (Self::Respond(answers), Kind::AskUserQuestions(card)) => respond(card, answers),
            (Self::Judge(verdicts), Kind::RequestItemVerdicts(card)) => {
                judge(card, &so_far.verdicts, verdicts)
            }
            (_, kind) => Err(wrong_verb(kind)),
        }
    }
}

/// The error for a verb that does not fit the card's kind. It names the verbs that do.
fn wrong_verb(kind: &Kind) -> Error {
    let next = match kind {
        Kind::AskUserQuestions(_) => "respond to it",
        Kind::RequestItemVerdicts(_) => "give it verdicts",
        Kind::RequestConfirmation(_)
        | Kind::RequestCheckboxConfirmation(_)
        | Kind::SuggestTasks(_) => "accept or reject it",
    };
    let name: &str = kind.into();
    let message = format!("that is no way to answer a `{name}` card");
    Error::new(Reason::InvalidArgument, message).next(next)
}

fn accepted(outcome: Outcome) -> Transition {
    Transition {
        state: CardState::Accepted,
        outcome,
    }
}

fn accept_confirmation(outcome: Outcome) -> Result<Transition> {
    check_selection("selected_ids", &outcome.selected_ids, &BTreeSet::new())?;
    Ok(accepted(outcome))
}

fn accept_checkboxes(card: &CheckboxConfirmation, outcome: Outcome) -> Result<Transition> {
    let selected = &outcome.selected_ids;
    check_selection("selected_ids", selected, &ids_of(&card.options))?;
    let least = card.min_selected as usize;
    let most = match card.max_selected {
        0 => MAX_ITEMS,
        max => max as usize,
    };
    if !(least..=most).contains(&selected.len()) {
        return Err(Error::invalid(
            "selected_ids",
            "has fewer than `min_selected` or more than `max_selected`",
        ));
    }
    Ok(accepted(outcome))
}

/// Only the runs service can accept tasks, because only it can give the issue made for each.
fn accept_tasks(card: &SuggestedTasks, outcome: Outcome) -> Result<Transition> {
    let selected = &outcome.selected_ids;
    if selected.is_empty() || outcome.issue_ids.len() != selected.len() {
        return Err(Error::invalid(
            "card_id",
            "names suggested tasks, which are accepted with IssueService.AcceptTasks",
        ));
    }
    let offered = card.tasks.iter().map(|task| &task.id).collect();
    check_selection("selected_ids", selected, &offered)?;
    for task in &card.tasks {
        let lacks_parent = !task.parent_id.is_empty() && !selected.contains(&task.parent_id);
        if selected.contains(&task.id) && lacks_parent {
            return Err(Error::invalid(
                "selected_ids",
                "has a task without its parent",
            ));
        }
    }
    Ok(accepted(outcome))
}

fn respond(card: &Questions, answers: Vec<Answer>) -> Result<Transition> {
    let asked = card.questions.iter().map(|question| &question.id).collect();
    let answered = answers.iter().map(|answer| &answer.question_id);
    check_selection("answers", answered, &asked)?;

    let blank = Answer::default();
    for (number, question) in (1..).zip(&card.questions) {
        let answer = answers
            .iter()
            .find(|answer| answer.question_id == question.id);
        let name = format!("the answer to question {number}");
        check_answer(&name, question, answer.unwrap_or(&blank))?;
    }
    Ok(Transition {
        state: CardState::Answered,
        outcome: Outcome {
            answers,
            ..Outcome::default()
        },
    })
}

fn check_answer(name: &str, question: &Question, answer: &Answer) -> Result<()> {
    check_selection(name, &answer.option_ids, &ids_of(&question.options))?;
    let text = field::text(name, &answer.text, MAX_TEXT)?;
    let has_text = !text.trim().is_empty();
    if has_text && !question.allow_free_text {
        return Err(invalid(name, "must be one of its options"));
    }
    if !question.multiple && answer.option_ids.len() > 1 {
        return Err(invalid(name, "must be a single option"));
    }
    if question.required && !has_text && answer.option_ids.is_empty() {
        return Err(invalid(name, "is required"));
    }
    Ok(())
}

/// Adds `new` verdicts to the `earlier` ones. An item's first verdict stands, and the card stays
/// pending until every item has one.
fn judge(
    card: &ItemVerdicts,
    earlier: &[ItemVerdict],
    new: Vec<ItemVerdict>,
) -> Result<Transition> {
    field::required("verdicts", new.first())?;
    let judged = new.iter().map(|verdict| &verdict.item_id);
    check_selection("verdicts", judged, &ids_of(&card.items))?;

    let mut verdicts = earlier.to_vec();
    for verdict in new {
        check_verdict(card, &verdict)?;
        if !earlier.iter().any(|first| first.item_id == verdict.item_id) {
            verdicts.push(verdict);
        }
    }
    let state = if verdicts.len() == card.items.len() {
        CardState::Answered
    } else {
        CardState::Pending
    };
    let outcome = Outcome {
        verdicts,
        ..Outcome::default()
    };
    Ok(Transition { state, outcome })
}

fn check_verdict(card: &ItemVerdicts, verdict: &ItemVerdict) -> Result<()> {
    let judgement = field::choice::<Judgement>("judgement", verdict.judgement)?;
    let judgement = field::required("judgement", judgement)?;
    let reason = field::text("reason", &verdict.reason, MAX_TEXT)?;
    if reason.trim().is_empty() && card.require_reason_on.contains(&verdict.judgement) {
        let problem = format!("is required with `{judgement}`");
        return Err(Error::invalid("reason", problem));
    }
    Ok(())
}

fn ids_of(choices: &[Choice]) -> BTreeSet<&String> {
    choices.iter().map(|choice| &choice.id).collect()
}

/// Checks that each of the `selected` ids was `offered`, and is selected only once.
fn check_selection<'a>(
    name: &str,
    selected: impl IntoIterator<Item = &'a String>,
    offered: &BTreeSet<&String>,
) -> Result<()> {
    const NEXT: &str = "see `paddock card show`";
    let mut seen = BTreeSet::new();
    for id in selected {
        if !offered.contains(id) {
            return Err(invalid(name, "names an id that the card does not have").next(NEXT));
        }
        if !seen.insert(id) {
            return Err(invalid(name, "names an id twice").next(NEXT));
        }
    }
    Ok(())
}

/// As [`Error::invalid`], for a `name` that may be a phrase and is therefore not quoted.
fn invalid(name: &str, problem: &str) -> Error {
    Error::new(Reason::InvalidArgument, format!("{name} {problem}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::testing::{checkboxes, choices, confirmation, items, questions, task, tasks};

    fn strings(ids: &[&str]) -> Vec<String> {
        ids.iter().map(|id| (*id).to_owned()).collect()
    }

    fn accept(ids: &[&str]) -> Verb {
        Verb::Accept(Outcome {
            selected_ids: strings(ids),
            ..Outcome::default()
        })
    }

    fn verdict(item: &str, judgement: Judgement) -> ItemVerdict {
        ItemVerdict {
            item_id: item.into(),
            judgement: judgement.into(),
            reason: String::new(),
        }
    }

    fn state(verb: Verb, payload: &Payload) -> CardState {
        verb.apply(payload, &Outcome::default()).unwrap().state
    }

    fn error(verb: Verb, payload: &Payload) -> String {
        let error = verb.apply(payload, &Outcome::default()).unwrap_err();
        error.message.clone()
    }

    #[test]
    fn a_confirmation_is_accepted_rejected_or_withdrawn() {
        let card = confirmation("ok?");
        assert_eq!(state(accept(&[]), &card), CardState::Accepted);
        assert_eq!(state(Verb::Reject, &card), CardState::Rejected);
        assert_eq!(state(Verb::Withdraw, &card), CardState::Cancelled);
        assert!(error(accept(&["a"]), &card).contains("does not have"));
    }

    #[test]
    fn a_verb_of_another_kind_is_refused() {
        let message = error(Verb::Respond(Vec::new()), &confirmation("ok?"));
        assert!(message.contains("`request_confirmation`"));
        assert!(error(Verb::Reject, &items(&["a"])).contains("`request_item_verdicts`"));
    }

    #[test]
    fn a_card_whose_key_is_gone_can_only_be_withdrawn() {
        let unreadable = Payload::default();
        assert_eq!(error(accept(&[]), &unreadable), paddock_guard::UNREADABLE);
        assert_eq!(state(Verb::Withdraw, &unreadable), CardState::Cancelled);
    }

    #[test]
    fn a_selection_is_of_distinct_options_and_within_the_bounds() {
        let card = checkboxes(&["a", "b", "c"], 1, 2);
        assert_eq!(state(accept(&["a", "c"]), &card), CardState::Accepted);
        assert!(error(accept(&[]), &card).contains("min_selected"));
        assert!(error(accept(&["a", "b", "c"]), &card).contains("max_selected"));
        assert!(error(accept(&["a", "a"]), &card).contains("twice"));
        assert!(error(accept(&["d"]), &card).contains("does not have"));
    }

    #[test]
    fn a_task_is_accepted_with_its_issue_and_its_parent() {
        let card = tasks([task("a", ""), task("b", "a")]);
        let with_issues = |ids: &[&str]| {
            Verb::Accept(Outcome {
                selected_ids: strings(ids),
                issue_ids: strings(ids),
                ..Outcome::default()
            })
        };
        assert_eq!(state(with_issues(&["a"]), &card), CardState::Accepted);
        assert_eq!(state(with_issues(&["b", "a"]), &card), CardState::Accepted);
        assert!(error(with_issues(&["b"]), &card).contains("without its parent"));
        assert!(error(accept(&["a"]), &card).contains("AcceptTasks"));
    }

    #[test]
    fn an_answer_must_fit_its_question() {
        let card = questions(Question {
            id: "q".into(),
            options: choices(&["a", "b"]),
            required: true,
            ..Question::default()
        });
        let respond = |options: &[&str], text: &str| {
            Verb::Respond(vec![Answer {
                question_id: "q".into(),
                option_ids: strings(options),
                text: text.into(),
            }])
        };
        assert_eq!(state(respond(&["a"], ""), &card), CardState::Answered);
        assert!(error(respond(&["a", "b"], ""), &card).contains("a single option"));
        assert!(error(respond(&[], "other"), &card).contains("one of its options"));
        assert!(error(respond(&[], " "), &card).contains("is required"));
        assert!(error(Verb::Respond(Vec::new()), &card).contains("question 1 is required"));
    }

    #[test]
    fn verdicts_add_up_and_the_first_on_an_item_stands() {
        let card = items(&["a", "b"]);
        let first = Verb::Judge(vec![verdict("a", Judgement::Approve)]);
        let first = first.apply(&card, &Outcome::default()).unwrap();
        assert_eq!(first.state, CardState::Pending);

        let second = vec![
            verdict("a", Judgement::Defer),
            verdict("b", Judgement::Defer),
        ];
        let second = Verb::Judge(second).apply(&card, &first.outcome).unwrap();
        assert_eq!(second.state, CardState::Answered);
        let expected = [
            verdict("a", Judgement::Approve),
            verdict("b", Judgement::Defer),
        ];
        assert_eq!(second.outcome.verdicts, expected);
    }

    #[test]
    fn a_verdict_needs_a_judgement_and_the_reason_that_the_card_asks_for() {
        let card = items(&["a"]);
        let judge = |judgement| Verb::Judge(vec![verdict("a", judgement)]);
        assert!(error(judge(Judgement::Unspecified), &card).contains("judgement"));
        assert!(error(judge(Judgement::Reject), &card).contains("is required with `reject`"));
    }
}
