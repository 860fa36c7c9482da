//! Paddock's own actions as tools. Each is one call to the API, which checks it like any other.

use paddock_api::{
    Channel, Error, Result,
    interactions::{Audience, CreateCardRequest, GetCardRequest, Payload, payload::Kind},
    json,
    runs::{
        AddCommentRequest, CreateIssueRequest, DelegateIssueRequest, FinishIssueRequest,
        GetIssueRequest, ListCommentsRequest, ListIssuesRequest,
    },
};
use rmcp::model::{CallToolResult, JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

/// Describes each action to the model.
pub fn tools() -> Vec<Tool> {
    let own_issue = text("By default, your own issue");
    let page_token = text("The `next_page_token` of the page before");
    vec![
        tool(
            "get_issue",
            "Read an issue.",
            json!({"issue_id": own_issue}),
            &[],
        ),
        tool(
            "list_issues",
            "List the issues that you may read.",
            json!({"parent_id": text("Only its children"), "page_token": page_token}),
            &[],
        ),
        tool(
            "list_comments",
            "Read an issue's comments.",
            json!({"issue_id": own_issue, "page_token": page_token}),
            &[],
        ),
        tool(
            "add_comment",
            "Comment on an issue.",
            json!({"issue_id": own_issue, "body": text("The comment")}),
            &["body"],
        ),
        tool(
            "create_issue",
            "Create an issue below another.",
            json!({
                "title": text("One line"),
                "description": text("What is to be done"),
                "parent_id": own_issue,
            }),
            &["title"],
        ),
        tool(
            "delegate",
            "Hand a contained child issue to another agent. Then exit: you are run again with its \
             verdict.",
            delegate_properties(),
            &["title", "assignee_agent_id"],
        ),
        tool(
            "report",
            "Finish your own issue, with a verdict and findings.",
            report_properties(),
            &["verdict"],
        ),
        tool(
            "ask_person",
            "Ask a person to confirm something. Read the answer with get_card.",
            json!({
                "prompt": text("A question that takes yes or no"),
                "details": text("What they need to know"),
            }),
            &["prompt"],
        ),
        tool(
            "get_card",
            "Read a question to a person, and its answer.",
            json!({"card_id": text("From ask_person")}),
            &["card_id"],
        ),
    ]
}

fn delegate_properties() -> Value {
    json!({
        "title": text("One line"),
        "description": text("What is to be done"),
        "assignee_agent_id": text("The id of the agent that is to do it"),
        "idempotency_key": text("With the same key, a later run gets the same child back"),
        "workspace": {
            "type": "object",
            "properties": {
                "pull": {"type": "integer"},
                "ref": text("Or a commit"),
                "base": text("What to compare it with"),
            },
        },
    })
}

fn report_properties() -> Value {
    let finding = json!({
        "type": "object",
        "required": ["severity", "text"],
        "properties": {
            "file": text("Relative to the repository"),
            "line": {"type": "integer"},
            "severity": {"type": "string", "enum": ["critical", "high", "medium", "low"]},
            "text": text("What is wrong, and why it matters"),
        },
    });
    json!({
        "verdict": {
            "type": "string",
            "enum": ["approve", "request_changes", "reject", "inconclusive"],
        },
        "summary": text("A few sentences"),
        "findings": {"type": "array", "items": finding},
    })
}

/// Returns the JSON schema of a string.
fn text(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

fn tool(
    name: &'static str,
    description: &'static str,
    properties: Value,
    required: &[&str],
) -> Tool {
    let mut schema = JsonObject::new();
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), properties);
    schema.insert("required".into(), required.into());
    let annotations = ToolAnnotations::new()
        .read_only(name.starts_with("get_") || name.starts_with("list_"))
        .destructive(false)
        .open_world(false);
    Tool::new(name, description, schema).annotate(annotations)
}

pub fn is_action(name: &str) -> bool {
    tools().iter().any(|tool| tool.name == name)
}

/// Carries out the action `name` for a run that works on `own_issue`.
pub async fn call(
    api: &Channel,
    own_issue: &str,
    name: &str,
    arguments: JsonObject,
) -> Result<CallToolResult> {
    let mut issues = api.issues();
    let response = match name {
        "get_issue" => {
            let arguments = with_default(arguments, "issue_id", own_issue);
            let request: GetIssueRequest = json::read(arguments)?;
            json::of(issues.get_issue(request).await?.get_ref())?
        }
        "list_issues" => {
            let request: ListIssuesRequest = json::read(arguments.into())?;
            json::of(issues.list_issues(request).await?.get_ref())?
        }
        "list_comments" => {
            let arguments = with_default(arguments, "issue_id", own_issue);
            let request: ListCommentsRequest = json::read(arguments)?;
            json::of(issues.list_comments(request).await?.get_ref())?
        }
        "add_comment" => {
            let arguments = with_default(arguments, "issue_id", own_issue);
            let request: AddCommentRequest = json::read(arguments)?;
            json::of(issues.add_comment(request).await?.get_ref())?
        }
        "create_issue" => {
            let arguments = with_default(arguments, "parent_id", own_issue);
            let request: CreateIssueRequest = json::read(arguments)?;
            json::of(issues.create_issue(request).await?.get_ref())?
        }
        "delegate" => {
            let arguments = with_default(arguments, "parent_id", own_issue);
            let request = DelegateIssueRequest {
                issue: Some(json::read(arguments)?),
                ..Default::default()
            };
            json::of(issues.delegate_issue(request).await?.get_ref())?
        }
        "report" => {
            let request = FinishIssueRequest::from_report(own_issue.into(), arguments.into())?;
            json::of(issues.finish_issue(request).await?.get_ref())?
        }
        "ask_person" => {
            let request = confirmation_card(own_issue, arguments)?;
            json::of(api.cards().create_card(request).await?.get_ref())?
        }
        "get_card" => {
            let request: GetCardRequest = json::read(arguments.into())?;
            json::of(api.cards().get_card(request).await?.get_ref())?
        }
        _ => return Err(Error::not_found("tool")),
    };
    Ok(CallToolResult::structured(response))
}

fn with_default(mut arguments: JsonObject, name: &str, default: &str) -> Value {
    arguments.entry(name).or_insert(default.into());
    arguments.into()
}

/// Builds the request for a yes-or-no card that only a person may answer.
fn confirmation_card(issue_id: &str, arguments: JsonObject) -> Result<CreateCardRequest> {
    let question = Kind::RequestConfirmation(json::read(arguments.into())?);
    let audience = Audience {
        human_only: true,
        ..Audience::default()
    };
    Ok(CreateCardRequest {
        issue_id: issue_id.into(),
        payload: Some(Payload {
            kind: Some(question),
        }),
        audience: Some(audience),
        ..Default::default()
    })
}
