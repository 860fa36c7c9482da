//! Compiles the protos, with no `protoc`, and turns each method's declared rule into a static table.

use std::{env, fmt::Write, fs, path::PathBuf};

use anyhow::{Context, Result};
use prost_reflect::{DescriptorPool, Value};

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
        .codec_path("crate::codec::Compact")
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

/// A method without a rule is left out of the table, and so is refused.
fn method_table(pool: &DescriptorPool) -> Result<String> {
    let extension = pool
        .get_extension_by_name("paddock.common.v1.rule")
        .context("no rule option")?;
    let mut table = String::from("&[\n");
    for service in pool.services() {
        for method in service
            .methods()
            .filter(|method| method.options().has_extension(&extension))
        {
            let options = method.options();
            let rule = options.get_extension(&extension);
            let field = |name| rule.as_message()?.get_field_by_name(name);
            let (action, only_for) = field("action")
                .zip(field("only_for"))
                .context("malformed rule")?;
            let only_for: Vec<_> = only_for
                .as_list()
                .into_iter()
                .flatten()
                .filter_map(Value::as_enum_number)
                .collect();
            let path = format!("/{}/{}", service.full_name(), method.name());
            let action = action.as_str().unwrap_or_default();
            let is_repeatable = options.has_field_by_name("idempotency_level");
            let is_streaming = method.is_server_streaming();
            let may_wait = method.input().get_field_by_name("wait").is_some();
            writeln!(
                table,
                "Method {{ path: {path:?}, action: {action:?}, only_for: &{only_for:?}, is_repeatable: {is_repeatable}, \
                 is_streaming: {is_streaming}, may_wait: {may_wait} }},"
            )?;
        }
    }
    Ok(table + "]")
}
