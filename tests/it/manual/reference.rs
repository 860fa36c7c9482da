//! The reference pages that are made from the protos and the list of reasons.

use std::fmt::Write;

use paddock_api::{DESCRIPTORS, Error, Method};
use paddock_trust::Reason;
use prost_reflect::DescriptorPool;
use strum::IntoEnumIterator;

use crate::rig::assert_rest_current;

#[test]
fn every_reason_is_in_the_manual() {
    let code = |reason| tonic::Status::from(Error::plain(reason)).code();
    let row = |reason| {
        format!(
            "| `{reason}` | {:?} | {} |\n",
            code(reason),
            Reason::meaning(reason)
        )
    };
    let rows: String = Reason::iter().map(row).collect();
    assert_rest_current(
        "docs/reference/errors.md",
        &format!("| Reason | Code | Meaning |\n|---|---|---|\n{rows}"),
    );
}

#[test]
fn every_method_is_in_the_manual() {
    let mut page = String::new();
    for service in DescriptorPool::decode(DESCRIPTORS).unwrap().services() {
        let file = service.parent_file();
        let comment = |path: &[i32]| {
            let places = &file
                .file_descriptor_proto()
                .source_code_info
                .as_ref()
                .unwrap()
                .location;
            let text = places
                .iter()
                .find(|place| place.path == path)
                .unwrap()
                .leading_comments();
            text.split_whitespace().collect::<Vec<_>>().join(" ")
        };
        let name = service.full_name();
        let about = comment(service.path());
        let proto = file.name();
        write!(
            page,
            "## {name}\n\n{about} [Messages](../../proto/{proto}).\n\n"
        )
        .unwrap();
        page += "| Method | Action | What it does |\n|---|---|---|\n";
        for method in service.methods() {
            let rule = Method::find(&format!("/{name}/{}", method.name())).unwrap();
            let marks = [
                (method.is_server_streaming(), " *stream*"),
                (rule.is_internal(), " *internal*"),
            ];
            let marks: String = marks
                .into_iter()
                .filter_map(|(holds, mark)| holds.then_some(mark))
                .collect();
            writeln!(
                page,
                "| `{}`{marks} | `{}` | {} |",
                method.name(),
                rule.action,
                comment(method.path())
            )
            .unwrap();
        }
        page += "\n";
    }
    assert_rest_current("docs/reference/api.md", &format!("{}\n", page.trim_end()));
}
