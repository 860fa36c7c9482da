//! Unpacks a published archive into memory.
//!
//! Nothing is written to a file system, so a link or a `..` is only text. Sizes are counted as the
//! bytes come out, whatever the archive declares.

use std::{collections::BTreeMap, io::Read};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::{DeflateDecoder, MultiGzDecoder};
use rawzip::{CompressionMethod, ZipArchive};

use crate::limits::{MAX_ARCHIVE_ENTRIES, MAX_UNPACKED_BYTES};

/// The directories under which the two kinds of Python archive are shown.
pub const SDIST: &str = "sdist/";
const WHEEL: &str = "wheel/";

const DAMAGED: &str = "its archive is damaged";
const MAX_PATH_BYTES: usize = 4_096;

pub struct Archive {
    pub kind: ArchiveKind,
    pub content: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ArchiveKind {
    /// An npm package or a crate.
    Tarball,
    Sdist,
    ZipSdist,
    Wheel,
}

/// The files of one release.
#[derive(Default)]
pub struct Files {
    /// By a path that does not depend on the version.
    pub contents: BTreeMap<String, Vec<u8>>,
    pub oddities: Vec<Oddity>,
}

/// An entry that no ordinary package has.
#[derive(Debug, PartialEq, Eq)]
pub struct Oddity {
    pub path: String,
    pub kind: OddityKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum OddityKind {
    #[strum(to_string = "is a link or a special file")]
    NotAFile,
    #[strum(to_string = "leads out of the package")]
    LeadsOut,
    #[strum(to_string = "is in the archive twice, and only the last is shown")]
    Repeated,
}

impl Files {
    pub fn unpack(archives: &[Archive]) -> Result<Self> {
        let mut files = Self::default();
        for archive in archives {
            match archive.kind {
                ArchiveKind::Tarball | ArchiveKind::Sdist => files.add_tar(archive)?,
                ArchiveKind::Wheel | ArchiveKind::ZipSdist => files.add_zip(archive)?,
            }
        }
        Ok(files)
    }

    pub fn get(&self, path: &str) -> Option<&[u8]> {
        self.contents.get(path).map(Vec::as_slice)
    }

    fn add_tar(&mut self, archive: &Archive) -> Result<()> {
        let mut stream = MultiGzDecoder::new(&archive.content[..]).take(MAX_UNPACKED_BYTES + 1);
        let added = self.add_tar_entries(archive.kind, &mut stream);
        // To the reader of entries, the limit looks like a stream that was cut short.
        check_size(MAX_UNPACKED_BYTES + 1 - stream.limit())?;
        added
    }

    fn add_tar_entries(&mut self, kind: ArchiveKind, stream: impl Read) -> Result<()> {
        let mut tar = tar::Archive::new(stream);
        // Some installers read on past what marks the end for others.
        tar.set_ignore_zeros(true);
        for (index, entry) in tar.entries()?.enumerate() {
            check_count(index + 1)?;
            let mut entry = entry.context(DAMAGED)?;
            let entry_type = entry.header().entry_type();
            if entry_type.is_dir() || entry_type.is_pax_global_extensions() {
                continue;
            }
            let path = self.place(kind, &entry.path_bytes())?;
            let mut content = Vec::new();
            // A sparse file is not read, since its holes would not count against the limit.
            if entry_type.is_file() || entry_type.is_contiguous() {
                entry.read_to_end(&mut content).context(DAMAGED)?;
            } else {
                content.extend_from_slice(&entry.link_name_bytes().unwrap_or_default());
                self.note(&path, OddityKind::NotAFile);
            }
            self.insert(path, content);
        }
        Ok(())
    }

    fn add_zip(&mut self, archive: &Archive) -> Result<()> {
        let zip = ZipArchive::from_slice(&archive.content).context(DAMAGED)?;
        let mut records = zip.entries();
        let mut count = 0;
        let mut size = 0;
        while let Some(record) = records.next_entry().context(DAMAGED)? {
            count += 1;
            check_count(count)?;
            if record.is_dir() {
                continue;
            }
            let entry = zip.get_entry(record.wayfinder()).context(DAMAGED)?;
            let stream: Box<dyn Read> = match record.compression_method() {
                CompressionMethod::STORE => Box::new(entry.data()),
                CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(entry.data())),
                _ => bail!("its archive has an unusual compression"),
            };
            let mut content = Vec::new();
            let mut bounded = stream.take(MAX_UNPACKED_BYTES + 1 - size);
            size += bounded.read_to_end(&mut content).context(DAMAGED)? as u64;
            check_size(size)?;

            let path = self.place(archive.kind, record.file_path().as_bytes())?;
            if record.mode().is_symlink() {
                self.note(&path, OddityKind::NotAFile);
            }
            self.insert(path, content);
        }
        Ok(())
    }

    /// Returns the path under which an entry is shown.
    fn place(&mut self, kind: ArchiveKind, name: &[u8]) -> Result<String> {
        ensure!(
            name.len() <= MAX_PATH_BYTES,
            "its archive has a path of more than {MAX_PATH_BYTES} bytes"
        );
        let name = String::from_utf8_lossy(name);
        let mut components: Vec<_> = name.split(['/', '\\']).collect();
        if components.contains(&"..") || components.first() == Some(&"") {
            self.note(&name, OddityKind::LeadsOut);
            return Ok(name.into_owned());
        }
        components.retain(|component| !matches!(*component, "" | "."));
        match (kind, &mut components[..]) {
            (ArchiveKind::Wheel, [top, _, ..]) if top.ends_with(".dist-info") => {
                *top = ".dist-info";
            }
            (ArchiveKind::Wheel, [top, _, ..]) if top.ends_with(".data") => *top = ".data",
            (ArchiveKind::Wheel, _) | (_, [] | [_]) => {}
            // All is in one directory, whose name has the version.
            _ => {
                components.remove(0);
            }
        }
        let prefix = match kind {
            ArchiveKind::Tarball => "",
            ArchiveKind::Sdist | ArchiveKind::ZipSdist => SDIST,
            ArchiveKind::Wheel => WHEEL,
        };
        Ok(format!("{prefix}{}", components.join("/")))
    }

    fn insert(&mut self, path: String, content: Vec<u8>) {
        if self.get(&path).is_some_and(|earlier| earlier != content) {
            self.note(&path, OddityKind::Repeated);
        }
        self.contents.insert(path, content);
    }

    fn note(&mut self, path: &str, kind: OddityKind) {
        let path = path.into();
        self.oddities.push(Oddity { path, kind });
    }

    #[cfg(test)]
    pub fn of(files: &[(&str, &str)]) -> Self {
        let mut all = Self::default();
        for (path, content) in files {
            all.insert(path.to_string(), content.as_bytes().into());
        }
        all
    }
}

fn check_size(bytes: u64) -> Result<()> {
    ensure!(
        bytes <= MAX_UNPACKED_BYTES,
        "it unpacks to more than {} MiB",
        MAX_UNPACKED_BYTES >> 20
    );
    Ok(())
}

fn check_count(entries: usize) -> Result<()> {
    ensure!(
        entries <= MAX_ARCHIVE_ENTRIES,
        "its archive has more than {MAX_ARCHIVE_ENTRIES} entries"
    );
    Ok(())
}
