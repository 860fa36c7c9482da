//! Compiles the protos, with no `protoc`, and turns each method's declared rule into a static
//! table.

use std::{env, fmt::Write, fs, path::PathBuf};

use anyhow::{Context, Result};
use prost_reflect::{DescriptorPool, MethodDescriptor, Value};

const ROOT: &str = "../../proto";

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed={ROOT}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut files = Vec::new();
    for package in fs::read_dir(format!("{ROOT}/paddock"))? {
        for file in fs::read_dir(package?.path().join("v1"))? {
            files.push(file?.path());
        }
    }
    files.sort();

    let mut compiler = protox::Compiler::new([ROOT])?;
    compiler
        .include_imports(true)
        .include_source_info(true)
        .open_files(&files)?;
    let pool = compiler.descriptor_pool();
    fs::write(
        out.join("descriptors.bin"),
        compiler.encode_file_descriptor_set(),
    )?;
    fs::write(out.join("methods.rs"), method_table(&pool)?)?;

    let mut config = prost_build::Config::new();
    config.enable_type_names();
    // An enum's lower-case, unprefixed word is its name in JSON, in SQL and on the command line.
    for name in pool
        .all_enums()
        .map(|item| format!(".{}", item.full_name()))
    {
        config.enum_attribute(
            &name,
            "#[derive(strum::Display, strum::EnumString, strum::VariantArray)]",
        );
        config.enum_attribute(&name, "#[strum(serialize_all = \"snake_case\")]");
    }
    config.enum_attribute(
        ".paddock.interactions.v1.Payload.kind",
        "#[derive(strum::IntoStaticStr)]",
    );
    config.enum_attribute(
        ".paddock.interactions.v1.Payload.kind",
        "#[strum(serialize_all = \"snake_case\")]",
    );
    tonic_prost_build::configure()
        .build_transport(false)
        .codec_path("crate::codec::SmallBufferCodec")
        .compile_fds_with_config(compiler.file_descriptor_set(), config)?;

    // Comments are half the size of the set, and reflection within the process has no use for them.
    fs::write(
        out.join("bare-descriptors.bin"),
        compiler
            .include_source_info(false)
            .encode_file_descriptor_set(),
    )?;
    Ok(())
}

/// Writes the `METHODS` table. A method without a rule is left out of it, and so is refused.
fn method_table(pool: &DescriptorPool) -> Result<String> {
    let extension = pool
        .get_extension_by_name("paddock.common.v1.rule")
        .context("no rule option")?;
    let mut table = String::from("&[\n");
    for service in pool.services() {
        for method in service.methods() {
            let options = method.options();
            if options.has_extension(&extension) {
                let rule = options.get_extension(&extension);
                let entry = method_entry(&method, &rule).context("malformed rule")?;
                writeln!(table, "{entry},")?;
            }
        }
    }
    Ok(table + "]")
}

/// Writes one method as a Rust expression.
fn method_entry(method: &MethodDescriptor, rule: &Value) -> Option<String> {
    let rule = rule.as_message()?;
    let action = rule.get_field_by_name("action")?;
    let action = action.as_str()?;
    let only_for = rule.get_field_by_name("only_for")?;
    let only_for = only_for.as_list()?.iter();
    let only_for: Vec<i32> = only_for.filter_map(Value::as_enum_number).collect();

    let path = format!("/{}/{}", method.parent_service().full_name(), method.name());
    let is_repeatable = method.options().has_field_by_name("idempotency_level");
    let is_streaming = method.is_server_streaming();
    let may_wait = method.input().get_field_by_name("wait").is_some();
    Some(format!(
        "Method {{ path: {path:?}, action: {action:?}, only_for: &{only_for:?}, \
         is_repeatable: {is_repeatable}, is_streaming: {is_streaming}, may_wait: {may_wait} }}"
    ))
}
