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

pub fn tools() -> Vec<Tool> {
    let text = |description: &str| json!({"type": "string", "description": description});
    let issue = text("By default, your own issue");
    let page = text("The `next_page_token` of the page before");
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
    let report = json!({
        "verdict": {"type": "string", "enum": ["approve", "request_changes", "reject", "inconclusive"]},
        "summary": text("A few sentences"),
        "findings": {"type": "array", "items": finding},
    });
    let child = json!({"title": text("One line"), "description": text("What is to be done"), "parent_id": issue});
    let delegation = json!({
        "title": text("One line"),
        "description": text("What is to be done"),
        "assignee_agent_id": text("The id of the agent that is to do it"),
        "idempotency_key": text("With the same key, a later run gets the same child back"),
        "workspace": {"type": "object", "properties": {"pull": {"type": "integer"}, "ref": text("Or a commit"), "base": text("What to compare it with")}},
    });
    let question = json!({"prompt": text("A question that takes yes or no"), "details": text("What they need to know")});
    let tools: [(_, _, _, &[&str]); 9] = [
        (
            "get_issue",
            "Read an issue.",
            json!({"issue_id": issue}),
            &[],
        ),
        (
            "list_issues",
            "List the issues that you may read.",
            json!({"parent_id": text("Only its children"), "page_token": page}),
            &[],
        ),
        (
            "list_comments",
            "Read an issue's comments.",
            json!({"issue_id": issue, "page_token": page}),
            &[],
        ),
        (
            "add_comment",
            "Comment on an issue.",
            json!({"issue_id": issue, "body": text("The comment")}),
            &["body"],
        ),
        (
            "create_issue",
            "Create an issue below another.",
            child,
            &["title"],
        ),
        (
            "delegate",
            "Hand a contained child issue to another agent. Then exit: you are run again with its verdict.",
            delegation,
            &["title", "assignee_agent_id"],
        ),
        (
            "report",
            "Finish your own issue, with a verdict and findings.",
            report,
            &["verdict"],
        ),
        (
            "ask_person",
            "Ask a person to confirm something. Read the answer with get_card.",
            question,
            &["prompt"],
        ),
        (
            "get_card",
            "Read a question to a person, and its answer.",
            json!({"card_id": text("From ask_person")}),
            &["card_id"],
        ),
    ];
    let tool = |(name, description, properties, required): (
        &'static str,
        &'static str,
        Value,
        &[&str],
    )| {
        let schema = json!({"type": "object", "properties": properties, "required": required});
        let only_reads = name.starts_with("get_") || name.starts_with("list_");
        Tool::new(
            name,
            description,
            schema.as_object().cloned().unwrap_or_default(),
        )
        .annotate(
            ToolAnnotations::new()
                .read_only(only_reads)
                .destructive(false)
                .open_world(false),
        )
    };
    tools.map(tool).into()
}

pub async fn call(
    api: &Channel,
    own_issue: &str,
    name: &str,
    arguments: JsonObject,
) -> Result<CallToolResult> {
    let on_own = |field: &str| {
        let mut arguments = arguments.clone();
        arguments.entry(field).or_insert(own_issue.into());
        Value::Object(arguments)
    };
    let mut issues = api.issues();
    let given = Value::Object(arguments.clone());
    let answer = match name {
        "get_issue" => json::of(
            issues
                .get_issue(json::read::<GetIssueRequest>(on_own("issue_id"))?)
                .await?
                .get_ref(),
        ),
        "list_issues" => json::of(
            issues
                .list_issues(json::read::<ListIssuesRequest>(given)?)
                .await?
                .get_ref(),
        ),
        "list_comments" => json::of(
            issues
                .list_comments(json::read::<ListCommentsRequest>(on_own("issue_id"))?)
                .await?
                .get_ref(),
        ),
        "add_comment" => json::of(
            issues
                .add_comment(json::read::<AddCommentRequest>(on_own("issue_id"))?)
                .await?
                .get_ref(),
        ),
        "create_issue" => json::of(
            issues
                .create_issue(json::read::<CreateIssueRequest>(on_own("parent_id"))?)
                .await?
                .get_ref(),
        ),
        "delegate" => {
            let request = DelegateIssueRequest {
                issue: Some(json::read(on_own("parent_id"))?),
                ..Default::default()
            };
            json::of(issues.delegate_issue(request).await?.get_ref())
        }
        "report" => json::of(
            issues
                .finish_issue(FinishIssueRequest::from_report(own_issue.into(), given)?)
                .await?
                .get_ref(),
        ),
        "ask_person" => {
            let payload = Some(Payload {
                kind: Some(Kind::RequestConfirmation(json::read(given)?)),
            });
            let audience = Some(Audience {
                human_only: true,
                ..Audience::default()
            });
            let request = CreateCardRequest {
                issue_id: own_issue.into(),
                payload,
                audience,
                ..Default::default()
            };
            json::of(api.cards().create_card(request).await?.get_ref())
        }
        "get_card" => json::of(
            api.cards()
                .get_card(json::read::<GetCardRequest>(given)?)
                .await?
                .get_ref(),
        ),
        _ => Err(Error::not_found("tool")),
    };
    answer.map(CallToolResult::structured)
}
