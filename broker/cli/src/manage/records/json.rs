//! A record as a line of JSON. What `consume` writes, `produce` reads, and no byte of a key or value is lost between.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bobbin_client::{NewRecord, TopicPartition};
use bobbin_protocol::batch::Record;
use serde::{Deserialize, Serialize};

use crate::manage::output;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"an object such as {"key": "k", "value": "v"}"#)]
struct Line<'a> {
    topic: Option<Cow<'a, str>>,
    partition: Option<i32>,
    offset: Option<i64>,
    timestamp_ms: Option<i64>,
    key: Option<Data<'a>>,
    // It may be null but not absent: a slip must not write the tombstone that deletes a key.
    #[serde(deserialize_with = "Option::deserialize")]
    value: Option<Data<'a>>,
    #[serde(default)]
    headers: Vec<Header<'a>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header<'a> {
    key: Cow<'a, str>,
    value: Option<Data<'a>>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = r#"a key or value must be a string, null or {"base64": "..."}"#)]
enum Data<'a> {
    Text(Cow<'a, str>),
    Binary { base64: String },
}

pub fn write(partition: &TopicPartition, record: Record<'_>) -> String {
    let header =
        |(key, value): (_, Option<_>)| Header { key: String::from_utf8_lossy(key), value: value.map(Data::new) };
    output::json(&Line {
        topic: Some(partition.topic.as_str().into()),
        partition: Some(partition.index),
        offset: Some(record.offset.0),
        timestamp_ms: Some(record.timestamp),
        key: record.key.map(Data::new),
        value: record.value.map(Data::new),
        headers: record.headers.map(header).collect(),
    })
}

/// A line's topic and offset say where it came from, and are passed over.
pub fn read(line: &[u8], now_ms: i64) -> Result<NewRecord, String> {
    let line: Line<'_> = serde_json::from_slice(line).map_err(|error| error.to_string().replace("line 1 ", ""))?;
    let bytes = |data: Option<Data<'_>>| data.map(Data::into_bytes).transpose();
    let headers = line.headers.into_iter().map(|header| Ok((header.key.into_owned(), bytes(header.value)?)));
    Ok(NewRecord {
        partition: line.partition,
        timestamp_ms: line.timestamp_ms.unwrap_or(now_ms),
        key: bytes(line.key)?,
        value: bytes(line.value)?,
        headers: headers.collect::<Result<_, String>>()?,
    })
}

impl Data<'_> {
    fn new(bytes: &[u8]) -> Data<'_> {
        str::from_utf8(bytes)
            .map_or_else(|_| Data::Binary { base64: STANDARD.encode(bytes) }, |text| Data::Text(text.into()))
    }

    fn into_bytes(self) -> Result<Vec<u8>, String> {
        match self {
            Data::Text(text) => Ok(text.into_owned().into_bytes()),
            Data::Binary { base64 } => STANDARD.decode(base64).map_err(|error| format!("that is not base64: {error}")),
        }
    }
}
