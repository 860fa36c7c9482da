//! Generates the reference pages of errors, model features and the API from their definitions.

use paddock_api::{DESCRIPTORS, Error, Method};
use paddock_gateway::FEATURES;
use paddock_trust::Reason;
use prost_reflect::{DescriptorPool, FileDescriptor, MethodDescriptor, ServiceDescriptor};
use strum::IntoEnumIterator;

use crate::rig::assert_rest_current;

#[test]
fn every_reason_is_in_the_manual() {
    let mut table = String::from("| Reason | Code | Meaning |\n|---|---|---|\n");
    for reason in Reason::iter() {
        let code = tonic::Status::from(Error::plain(reason)).code();
        let meaning = reason.meaning();
        table += &format!("| `{reason}` | {code:?} | {meaning} |\n");
    }
    assert_rest_current("docs/reference/errors.md", &table);
}

#[test]
fn every_model_feature_is_in_the_manual() {
    let mut sections = Vec::new();
    for rows in FEATURES.chunk_by(|one, next| one.place == next.place) {
        let mut section = format!("## {}\n\n", rows[0].place);
        section += "| Treatment | Names | Because |\n|---|---|---|\n";
        for row in rows {
            let names = Vec::from_iter(row.names.split_whitespace()).join("`, `");
            section += &format!("| {:?} | `{names}` | {} |\n", row.treatment, row.reason);
        }
        sections.push(section);
    }
    assert_rest_current("docs/reference/model-features.md", &sections.join("\n"));
}

#[test]
fn every_method_is_in_the_manual() {
    let protos = DescriptorPool::decode(DESCRIPTORS).unwrap();
    let sections: Vec<_> = protos
        .services()
        .map(|service| service_section(&service))
        .collect();
    assert_rest_current("docs/reference/api.md", &sections.join("\n"));
}

fn service_section(service: &ServiceDescriptor) -> String {
    let file = service.parent_file();
    let name = service.full_name();
    let description = comment_at(&file, service.path());
    let proto = file.name();

    let mut section = format!("## {name}\n\n{description} [Messages](../../proto/{proto}).\n\n");
    section += "| Method | Action | What it does |\n|---|---|---|\n";
    for method in service.methods() {
        section += &method_row(&method);
    }
    section
}

fn method_row(method: &MethodDescriptor) -> String {
    let name = method.name();
    let service = method.parent_service().full_name();
    let rule = Method::find(&format!("/{service}/{name}")).unwrap();
    let description = comment_at(&method.parent_file(), method.path());

    let mut label = format!("`{name}`");
    if method.is_server_streaming() {
        label += " *stream*";
    }
    if rule.is_internal() {
        label += " *internal*";
    }
    format!("| {label} | `{}` | {description} |\n", rule.action)
}

/// Returns the comment above the declaration at `path` in a proto file, joined into one line.
fn comment_at(file: &FileDescriptor, path: &[i32]) -> String {
    let source = file.file_descriptor_proto().source_code_info.as_ref();
    let locations = &source.unwrap().location;
    let location = locations.iter().find(|at| at.path == path).unwrap();
    let words: Vec<_> = location.leading_comments().split_whitespace().collect();
    words.join(" ")
}
