//! One run cannot make the host's process hold much memory.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};

use serde_json::json;

use super::{Gateway, HTTP, Spent, model_route};
use crate::{
    memory::peak_mebibytes,
    rig::{Answer, Api, Paddock, Provider, Repo},
};

/// Prints a line when it is ready and another when it is done, and waits for input after each.
const SCRIPT: &str = r#"
cd /tmp
{
  printf '{"model":"m","metadata":['; yes 0, | tr -d '\n' | head -c 31457280; printf '0]}'
} >dense
{ printf '{"model":"m","system":"'; head -c 31457280 /dev/zero | tr '\0' x; printf '"}'; } >long
echo ready; read -r _
post() { http POST "$ANTHROPIC_BASE_URL/v1/messages/count_tokens" "$1"; }
post dense
for _ in 1 2 3 4 5 6 7 8; do post long & done
wait; echo; read -r _
"#;

#[test]
fn large_model_requests_take_a_few_times_the_size_of_one() {
    let provider = Provider::start(|_| Answer::plain(200, "{}"));
    let mut paddock = Paddock::new();
    paddock
        .set("ANTHROPIC_API_KEY", super::KEY)
        .set("ANTHROPIC_BASE_URL", provider.url());
    let repo = Repo::with_pull_request();
    let script = format!("{HTTP}{SCRIPT}");
    let mut command = paddock.command(&[
        "run",
        "--repo",
        repo.arg(),
        "--provider",
        "anthropic",
        "--",
        "sh",
        "-c",
        &script,
    ]);
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let mut input = child.stdin.take().unwrap();

    assert_eq!(lines.next().unwrap(), "ready");
    let before = peak_mebibytes(child.id());
    writeln!(input).unwrap();
    let statuses = lines.next().unwrap();
    let growth = peak_mebibytes(child.id()) - before;
    writeln!(input).unwrap();
    child.wait().unwrap();

    println!("the peak grew by {growth} MiB");
    assert!(growth < 8 * 30, "{growth} MiB");
    assert_eq!(statuses, format!("400 {}", "200 ".repeat(8)));
}

#[tokio::test]
async fn a_response_with_too_many_values_to_hold_is_still_metered() {
    let provider = Provider::start(|_| {
        let usage = json!({"input_tokens": 7, "output_tokens": 3});
        let values = ",0".repeat(1_000_000);
        Answer::plain(
            200,
            format!(r#"{{"content": [0{values}], "usage": {usage}}}"#),
        )
    });
    let route = model_route(&provider, Api::Messages);
    let gateway = Gateway::start(&[route], json!({}), Default::default()).await;
    let request = json!({"model": "m"});
    let response = gateway.post(&provider, "/v1/messages", request).await;
    assert!(response.text().await.unwrap().len() > 2_000_000);
    let expected = Spent {
        tokens: 10,
        money_micros: 44,
    };
    assert_eq!(gateway.spent().await, expected);
}
