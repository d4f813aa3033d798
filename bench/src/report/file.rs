//! Reports on disk.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::model::Report;

const FORMAT: &str = "bobbin-bench-report";
/// Raised when a reader of the version before would misread a file. A new optional field is no such change.
const VERSION: u64 = 1;
/// A whole comparison takes a few megabytes.
const LARGEST_FILE_BYTES: u64 = 32 << 20;
/// Of subjects, of rows, of runs and of claims. A whole comparison has a few hundred runs.
const MOST_ITEMS: usize = 2000;
const JSON_NAME: &str = "report.json";

#[derive(Serialize)]
struct Saved<'a> {
    format: &'static str,
    version: u64,
    #[serde(flatten)]
    report: &'a Report,
}

/// Read by itself first, since the rest of a newer file may not parse.
#[derive(Deserialize)]
struct Heading {
    format: Option<String>,
    version: Option<u64>,
}

/// The length of each list, read before the lists themselves: a few bytes of JSON can stand for
/// an outcome, whose two histograms take a third of a megabyte.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline {
    subjects: Vec<IgnoredAny>,
    rows: Vec<RowOutline>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RowOutline {
    runs: Vec<IgnoredAny>,
    claims: Vec<IgnoredAny>,
}

impl Report {
    /// Reads a report from a file, or from the folder that [`Report::save`] wrote.
    pub fn load(path: &Path) -> Result<Report> {
        let path: &Path = if path.is_dir() { &path.join(JSON_NAME) } else { path };
        read(path).and_then(|json| parse(&json)).with_context(|| format!("cannot read the report {}", path.display()))
    }

    /// Writes `report.json` and `report.html` into a folder, which it creates if need be.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let json = serde_json::to_vec(&Saved { format: FORMAT, version: VERSION, report: self })?;
        write(folder, JSON_NAME, &json)?;
        write(folder, "report.html", super::page::render(self)?.as_bytes())
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut json = Vec::new();
    File::open(path)?.take(LARGEST_FILE_BYTES + 1).read_to_end(&mut json)?;
    ensure!(json.len() as u64 <= LARGEST_FILE_BYTES, "it is larger than {} MiB", LARGEST_FILE_BYTES >> 20);
    Ok(json)
}

fn parse(json: &[u8]) -> Result<Report> {
    const WRONG_FILE: &str = "it is not a report.json that bobbin-bench wrote";
    let heading: Heading = serde_json::from_slice(json).context(WRONG_FILE)?;
    match (heading.format.as_deref(), heading.version) {
        (Some(FORMAT), Some(VERSION)) => {
            check_lengths(&serde_json::from_slice(json).context("it is damaged")?)?;
            serde_json::from_slice(json).context("it is damaged")
        }
        (Some(FORMAT), Some(version)) if version > VERSION => {
            bail!("it has format version {version}, and this bobbin-bench reads version {VERSION}; use a newer one")
        }
        _ => bail!(WRONG_FILE),
    }
}

fn check_lengths(outline: &Outline) -> Result<()> {
    let runs = outline.rows.iter().map(|row| row.runs.len()).sum();
    let claims = outline.rows.iter().map(|row| row.claims.len()).sum();
    for (name, count) in
        [("subjects", outline.subjects.len()), ("rows", outline.rows.len()), ("runs", runs), ("claims", claims)]
    {
        ensure!(count <= MOST_ITEMS, "it has {count} {name}, and a report may have {MOST_ITEMS}");
    }
    Ok(())
}

/// Replaces a file in one step, so that an interrupted comparison keeps the report that it saved last.
pub(super) fn write(folder: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    let path = folder.join(name);
    let replace = || -> Result<()> {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.persist(&path).map_err(|failure| failure.error)?;
        Ok(())
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
