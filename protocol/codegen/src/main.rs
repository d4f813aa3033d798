//! Generates the message types of `bobbin-protocol` from Kafka's JSON schemas.
//!
//! It keeps names, types, versions, defaults and tags, and never the schemas' prose. It is not part of the build: its
//! output is committed. A schema that needs something the codec lacks is refused, never approximated.
//!
//! Read `wanted` for what is generated and `render` for how. `scripts/generate-messages` runs it.

mod render;
mod schema;
mod wanted;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

use schema::Schema;

fn main() -> ExitCode {
    let result = match &env::args_os().skip(1).map(PathBuf::from).collect::<Vec<_>>()[..] {
        [schema_dir, source_dir] => generate(schema_dir, source_dir),
        _ => Err("usage: bobbin-codegen <folder of Kafka's JSON schemas> <protocol/src>".to_owned()),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}

fn generate(schema_dir: &Path, source_dir: &Path) -> Result<(), String> {
    let schemas = read_schemas(schema_dir)?;
    let api_messages = wanted::APIS.iter().flat_map(|api| [format!("{api}Request"), format!("{api}Response")]);
    let mut names: Vec<String> = api_messages.chain(wanted::DATA.iter().map(|&name| name.to_owned())).collect();
    names.sort();

    // Everything is rendered before anything is written, so that a refused schema leaves the sources whole.
    let mut files = vec![
        ("api_key/table.rs".to_owned(), render::api_keys(schemas.values())?),
        ("messages/mod.rs".to_owned(), render::modules(&names)),
    ];
    for name in &names {
        let schema = schemas.get(name).ok_or_else(|| format!("{} holds no schema of {name}", schema_dir.display()))?;
        let text = render::message(schema).map_err(|error| format!("cannot generate {name}: {error}"))?;
        files.push((format!("messages/{}.rs", render::snake_case(name)), text));
    }
    for (name, text) in files {
        let path = source_dir.join(name);
        fs::write(&path, text).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    Ok(())
}

fn read_schemas(dir: &Path) -> Result<BTreeMap<String, Schema>, String> {
    let unreadable = |path: &Path, error: io::Error| format!("cannot read {}: {error}", path.display());
    let mut schemas = BTreeMap::new();
    for entry in fs::read_dir(dir).map_err(|error| unreadable(dir, error))? {
        let path = entry.map_err(|error| unreadable(dir, error))?.path();
        if path.extension().is_some_and(|extension| extension == "json") {
            let text = fs::read_to_string(&path).map_err(|error| unreadable(&path, error))?;
            let schema = Schema::parse(&text).map_err(|error| format!("{} is no schema: {error}", path.display()))?;
            schemas.insert(schema.name.clone(), schema);
        }
    }
    Ok(schemas)
}
