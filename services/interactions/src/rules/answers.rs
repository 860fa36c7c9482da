//! Which answers fit which card. No error repeats the card's text, since its reader may not be allowed it.

use std::collections::BTreeSet;

use paddock_api::{
    Error, Result, field,
    interactions::{
        Answer, CardState, Choice, ItemVerdict, ItemVerdicts, Judgement, Outcome, Payload,
        Question, payload::Kind,
    },
};
use paddock_trust::Reason;

use super::payloads::MAX_ITEMS;

pub const MAX_TEXT: usize = 4 << 10;

pub enum Verb {
    /// With the selection, if the kind has one.
    Accept(Outcome),
    Reject,
    Respond(Vec<Answer>),
    Judge(Vec<ItemVerdict>),
    Withdraw,
}

impl Verb {
    /// The card's state and outcome after this.
    pub fn apply(self, payload: &Payload, so_far: &Outcome) -> Result<(CardState, Outcome)> {
        if matches!(self, Self::Withdraw) {
            return Ok((CardState::Cancelled, so_far.clone()));
        }
        let unreadable = || {
            Error::new(Reason::SecretUnreadable, paddock_guard::UNREADABLE)
                .next("withdraw the card")
        };
        match (self, payload.kind.as_ref().ok_or_else(unreadable)?) {
            (
                Self::Reject,
                Kind::RequestConfirmation(_)
                | Kind::RequestCheckboxConfirmation(_)
                | Kind::SuggestTasks(_),
            ) => Ok((CardState::Rejected, Outcome::default())),
            (Self::Accept(outcome), Kind::RequestConfirmation(_)) => {
                selection("selected_ids", &outcome.selected_ids, &[])
                    .map(|()| (CardState::Accepted, outcome))
            }
            (Self::Accept(outcome), Kind::RequestCheckboxConfirmation(card)) => {
                selection("selected_ids", &outcome.selected_ids, &card.options)?;
                let allowed = card.min_selected as usize..=if card.max_selected == 0 {
                    MAX_ITEMS
                } else {
                    card.max_selected as usize
                };
                if !allowed.contains(&outcome.selected_ids.len()) {
                    return Err(Error::invalid(
                        "selected_ids",
                        "has fewer than `min_selected` or more than `max_selected`",
                    ));
                }
                Ok((CardState::Accepted, outcome))
            }
            (Self::Accept(outcome), Kind::SuggestTasks(card)) => {
                if outcome.selected_ids.is_empty()
                    || outcome.issue_ids.len() != outcome.selected_ids.len()
                {
                    return Err(Error::invalid(
                        "card_id",
                        "names suggested tasks, which are accepted with IssueService.AcceptTasks",
                    ));
                }
                let tasks: Vec<_> = card
                    .tasks
                    .iter()
                    .map(|task| Choice {
                        id: task.id.clone(),
                        ..Choice::default()
                    })
                    .collect();
                selection("selected_ids", &outcome.selected_ids, &tasks)?;
                let is_selected = |id: &String| id.is_empty() || outcome.selected_ids.contains(id);
                if card
                    .tasks
                    .iter()
                    .any(|task| is_selected(&task.id) && !is_selected(&task.parent_id))
                {
                    return Err(Error::invalid(
                        "selected_ids",
                        "has a task without its parent",
                    ));
                }
                Ok((CardState::Accepted, outcome))
            }
            (Self::Respond(answers), Kind::AskUserQuestions(card)) => {
                check_answers(&card.questions, &answers).map(|()| {
                    (
                        CardState::Answered,
                        Outcome {
                            answers,
                            ..Outcome::default()
                        },
                    )
                })
            }
            (Self::Judge(batch), Kind::RequestItemVerdicts(card)) => {
                let verdicts = add_verdicts(card, so_far.verdicts.clone(), batch)?;
                let state = if verdicts.len() == card.items.len() {
                    CardState::Answered
                } else {
                    CardState::Pending
                };
                Ok((
                    state,
                    Outcome {
                        verdicts,
                        ..Outcome::default()
                    },
                ))
            }
            (_, kind) => {
                let next = match kind {
                    Kind::AskUserQuestions(_) => "respond to it",
                    Kind::RequestItemVerdicts(_) => "give it verdicts",
                    _ => "accept or reject it",
                };
                Err(Error::new(
                    Reason::InvalidArgument,
                    format!("that is no way to answer a `{}` card", <&str>::from(kind)),
                )
                .next(next))
            }
        }
    }
}

fn selection<'a>(
    name: &str,
    ids: impl IntoIterator<Item = &'a String>,
    among: &[Choice],
) -> Result<()> {
    let mut left: BTreeSet<_> = among.iter().map(|choice| &choice.id).collect();
    let Some(wrong) = ids.into_iter().find(|id| !left.remove(id)) else {
        return Ok(());
    };
    let is_known = among.iter().any(|choice| choice.id == *wrong);
    let problem = if is_known {
        "names an id twice"
    } else {
        "names an id that the card does not have"
    };
    Err(
        Error::new(Reason::InvalidArgument, format!("{name} {problem}"))
            .next("see `paddock card show`"),
    )
}

fn check_answers(questions: &[Question], answers: &[Answer]) -> Result<()> {
    let asked: Vec<_> = questions
        .iter()
        .map(|question| Choice {
            id: question.id.clone(),
            ..Choice::default()
        })
        .collect();
    selection(
        "answers",
        answers.iter().map(|answer| &answer.question_id),
        &asked,
    )?;
    for (number, question) in (1..).zip(questions) {
        let answer = answers
            .iter()
            .find(|answer| answer.question_id == question.id)
            .cloned()
            .unwrap_or_default();
        let name = format!("the answer to question {number}");
        selection(&name, &answer.option_ids, &question.options)?;
        let has_text = !field::text(&name, &answer.text, MAX_TEXT)?
            .trim()
            .is_empty();
        let faults = [
            (
                has_text && !question.allow_free_text,
                "must be one of its options",
            ),
            (
                !question.multiple && answer.option_ids.len() > 1,
                "must be a single option",
            ),
            (
                question.required && !has_text && answer.option_ids.is_empty(),
                "is required",
            ),
        ];
        if let Some((_, problem)) = faults.into_iter().find(|(is_wrong, _)| *is_wrong) {
            return Err(Error::new(
                Reason::InvalidArgument,
                format!("{name} {problem}"),
            ));
        }
    }
    Ok(())
}

/// An item's first verdict stands.
fn add_verdicts(
    card: &ItemVerdicts,
    mut verdicts: Vec<ItemVerdict>,
    batch: Vec<ItemVerdict>,
) -> Result<Vec<ItemVerdict>> {
    field::required("verdicts", batch.first())?;
    selection(
        "verdicts",
        batch.iter().map(|verdict| &verdict.item_id),
        &card.items,
    )?;
    for verdict in batch {
        let judgement: Judgement =
            field::required("judgement", field::choice("judgement", verdict.judgement)?)?;
        if field::text("reason", &verdict.reason, MAX_TEXT)?
            .trim()
            .is_empty()
            && card.require_reason_on.contains(&verdict.judgement)
        {
            return Err(Error::invalid(
                "reason",
                format!("is required with `{judgement}`"),
            ));
        }
        if verdicts
            .iter()
            .all(|first| first.item_id != verdict.item_id)
        {
            verdicts.push(verdict);
        }
    }
    Ok(verdicts)
}
