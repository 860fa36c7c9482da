//! npm, PyPI and crates.io on one mock server, under their real names and in their own formats.

use std::{
    collections::BTreeMap,
    io::Write,
    sync::{Arc, Mutex},
};

use aws_lc_rs::digest::{SHA256, SHA512, digest};
use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{
    Compression,
    write::{DeflateEncoder, GzEncoder},
};
use rawzip::{CompressionMethod, ZipArchiveWriter};
use serde_json::{Value, json};
use tar::{EntryType, Header};

use crate::rig::{Answer, Internet, Paddock, Provider};

pub const NPM: &str = "registry.npmjs.org";
/// A host that is no registry, but that the mock would answer for.
pub const ELSEWHERE: &str = "elsewhere.example";
const HOSTS: [&str; 5] = [
    NPM,
    "pypi.org",
    "files.pythonhosted.org",
    "static.crates.io",
    ELSEWHERE,
];

pub struct Registries {
    pub server: Provider,
    /// By host and path.
    answers: Arc<Mutex<BTreeMap<String, Answer>>>,
    _internet: Internet,
}

/// A file of a release on PyPI.
pub struct PythonFile {
    pub name: &'static str,
    pub content: Vec<u8>,
}

impl Registries {
    pub fn start(paddock: &mut Paddock) -> Self {
        let answers = Arc::<Mutex<BTreeMap<String, Answer>>>::default();
        let served = answers.clone();
        let server = Provider::start(move |request| {
            let location = format!("{}{}", request.header("host"), request.path);
            let answer = served.lock().unwrap().get(&location).cloned();
            answer.unwrap_or_else(|| Answer::plain(404, "not found"))
        });
        let _internet = Internet::start(paddock, &HOSTS, &server);
        Self {
            server,
            answers,
            _internet,
        }
    }

    pub fn serve(&self, location: &str, answer: Answer) {
        self.answers.lock().unwrap().insert(location.into(), answer);
    }

    /// The host and the path of each request so far, sorted.
    pub fn requests(&self) -> Vec<String> {
        let received = self.server.received().into_iter();
        let mut requests: Vec<_> = received
            .map(|request| format!("{}{}", request.header("host"), request.path))
            .collect();
        requests.sort();
        requests
    }

    /// Returns the package's entry for `package-lock.json`.
    pub fn publish_npm(&self, name: &str, version: &str, files: &[(&str, &str)]) -> Value {
        self.publish_npm_archive(name, version, tarball("package", files))
    }

    pub fn publish_npm_archive(&self, name: &str, version: &str, archive: Vec<u8>) -> Value {
        let location = npm_location(name, version);
        let hash = STANDARD.encode(digest(&SHA512, &archive));
        self.serve(&location, Answer::binary(archive));
        json!({
            "version": version,
            "resolved": format!("https://{location}"),
            "integrity": format!("sha512-{hash}"),
        })
    }

    /// Returns the crate's entry for `Cargo.lock`.
    pub fn publish_crate(&self, name: &str, version: &str, files: &[(&str, &str)]) -> String {
        let archive = tarball(&format!("{name}-{version}"), files);
        let checksum = sha256(&archive);
        let location = format!("static.crates.io/crates/{name}/{version}/download");
        self.serve(&location, Answer::binary(archive));
        format!(
            "[[package]]\nname = \"{name}\"\nversion = \"{version}\"\nchecksum = \"{checksum}\"\n\
             source = \"registry+https://github.com/rust-lang/crates.io-index\"\n"
        )
    }

    /// Publishes every release of a project at once.
    pub fn publish_pypi(&self, project: &str, files: &[&PythonFile]) {
        let mut listed = Vec::new();
        for file in files {
            let location = format!("files.pythonhosted.org/packages/00/{}", file.name);
            self.serve(&location, Answer::binary(file.content.clone()));
            listed.push(json!({
                "filename": file.name,
                "url": format!("https://{location}"),
                "hashes": {"sha256": sha256(&file.content)},
            }));
        }
        let page = json!({"meta": {"api-version": "1.0"}, "name": project, "files": listed});
        let location = format!("pypi.org/simple/{project}/");
        self.serve(&location, Answer::plain(200, page));
    }
}

pub fn npm_location(name: &str, version: &str) -> String {
    let unscoped = name.rsplit('/').next().unwrap();
    format!("{NPM}/{name}/-/{unscoped}-{version}.tgz")
}

pub fn sha256(content: &[u8]) -> String {
    hex::encode(digest(&SHA256, content))
}

pub fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

/// The header of a tar entry. Its path is not checked, as the library would check it.
pub fn tar_header(kind: EntryType, path: &str, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size as u64);
    header.set_cksum();
    header
}

pub fn tarball(directory: &str, files: &[(&str, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let path = format!("{directory}/{name}");
        let header = tar_header(EntryType::Regular, &path, content.len());
        tar.append(&header, content.as_bytes()).unwrap();
    }
    gzip(&tar.into_inner().unwrap())
}

pub fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    let mut output = Vec::new();
    let mut archive = ZipArchiveWriter::new(&mut output);
    for (name, content) in files {
        let file = archive.new_file(*name);
        let file = file.compression_method(CompressionMethod::DEFLATE);
        let (mut entry, config) = file.start().unwrap();
        let mut writer = config.wrap(DeflateEncoder::new(&mut entry, Compression::fast()));
        writer.write_all(content.as_bytes()).unwrap();
        let (encoder, descriptor) = writer.finish().unwrap();
        encoder.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap();
    output
}
