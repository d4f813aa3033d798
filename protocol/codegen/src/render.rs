//! Writes schemas in the notation that `protocol/src/codec/schema.rs` explains and expands.

use crate::schema::{Field, Schema};

const BANNER: &str = "// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.\n\n";

/// Names of fields that Rust reserves.
const KEYWORDS: &[&str] = &["match", "type"];

pub fn modules(names: &[String]) -> String {
    let lines: String = names.iter().map(|name| format!("    {}::{name},\n", snake_case(name))).collect();
    format!("{BANNER}crate::codec::modules! {{\n{lines}}}\n")
}

pub fn api_keys<'a>(schemas: impl Iterator<Item = &'a Schema>) -> Result<String, String> {
    let mut requests: Vec<_> = schemas.filter(|schema| schema.role == "request").collect();
    requests.sort_by_key(|schema| schema.api_key);
    let mut lines = String::new();
    for (key, schema) in (0..).zip(requests) {
        if schema.api_key != Some(key) {
            return Err(format!("no request has key {key}: the table of API keys needs every schema of kafka-clients"));
        }
        let (name, versions) = (api_name(schema), schema.stable_versions());
        let flexible = (!schema.flexible_versions.is_empty()).then_some(schema.flexible_versions.min);
        let on_broker = schema.listeners.iter().any(|listener| listener == "broker");
        lines += &format!("    {} = {key}, {name:?}, {versions}, {flexible:?}, {on_broker};\n", constant(name));
    }
    Ok(format!("{BANNER}super::api_keys! {{\n{lines}}}\n"))
}

pub fn message(schema: &Schema) -> Result<String, String> {
    let mut text = format!("{BANNER}crate::codec::message! {{\n    {};\n", heading(schema));
    text += &structs(&schema.name, &schema.fields)?;
    for common in &schema.common_structs {
        text += &structs(&common.name, &common.fields)?;
    }
    Ok(text + "}\n")
}

fn heading(schema: &Schema) -> String {
    let api = api_name(schema);
    let (role, ending) = match (schema.role.as_str(), schema.api_key) {
        ("request", _) => ("request", format!(" key {} response {api}Response", constant(api))),
        ("response", _) => ("response", String::new()),
        (_, record_type) => ("data", record_type.map(|number| format!(" record {number}")).unwrap_or_default()),
    };
    let flexible = schema.flexible_versions;
    let flexible = if flexible.is_empty() { String::new() } else { format!(" flexible [{flexible}]") };
    format!("{role} {} [{}]{flexible}{ending}", schema.name, schema.stable_versions())
}

/// A struct, then those that its fields declare.
fn structs(name: &str, fields: &[Field]) -> Result<String, String> {
    let mut text = format!("\n    {name} {{\n");
    for field in with_ascending_tags(fields) {
        let line = field_line(field).map_err(|error| format!("{name}.{}: {error}", field.name))?;
        text += &format!("        {line};\n");
    }
    text += "    }\n";
    for field in fields {
        if let Some(nested) = &field.fields {
            text += &structs(field.element(), nested)?;
        }
    }
    Ok(text)
}

/// The codec writes tags in the order of their fields, so tagged fields swap places until they ascend.
fn with_ascending_tags(fields: &[Field]) -> impl Iterator<Item = &Field> {
    let mut tagged: Vec<_> = fields.iter().filter(|field| field.tag.is_some()).collect();
    tagged.sort_by_key(|field| field.tag);
    let mut tagged = tagged.into_iter();
    fields.iter().map(move |field| field.tag.and_then(|_| tagged.next()).unwrap_or(field))
}

fn field_line(field: &Field) -> Result<String, String> {
    if let Some(feature) = unsupported_feature(field) {
        return Err(format!("the codec does not support {feature}"));
    }
    let name = snake_case(&field.name);
    let escape = if KEYWORDS.contains(&name.as_str()) { "r#" } else { "" };
    let mut line = format!("{escape}{name}: {} [{}]", rust_type(field)?, field.versions());
    if !field.nullable_versions.is_empty() {
        line += &format!(" null [{}]", field.nullable_versions);
    }
    if let Some(tag) = field.tag {
        line += &format!(" tag {tag}");
    }
    if let Some(default) = default(field)? {
        line += &format!(" = {default}");
    }
    Ok(line)
}

fn unsupported_feature(field: &Field) -> Option<&'static str> {
    let tagged = field.tag.is_some();
    if field.flexible_versions.is_some() {
        Some("a field with flexible versions of its own")
    } else if tagged && field.tagged_versions != field.versions() {
        Some("a field that is tagged in only some of its versions")
    } else if tagged && holds_records(field) {
        Some("records under a tag")
    } else {
        None
    }
}

fn holds_records(field: &Field) -> bool {
    field.element() == "records" || field.fields.iter().flatten().any(holds_records)
}

fn rust_type(field: &Field) -> Result<String, String> {
    let element = match field.element() {
        "int16" if is_error_code(field) => "ErrorCode",
        "bool" => "bool",
        "int8" => "i8",
        "int16" => "i16",
        "uint16" => "u16",
        "int32" => "i32",
        "int64" => "i64",
        "float64" => "f64",
        "string" => "Str",
        "bytes" => "Bytes",
        "uuid" => "Uuid",
        "records" => "Records",
        name if name.starts_with(char::is_uppercase) => name,
        other => return Err(format!("the codec does not support the type {other}")),
    };
    let plain = if field.is_array() { format!("Vec<{element}>") } else { element.to_owned() };
    Ok(if field.nullable_versions.is_empty() { plain } else { format!("Option<{plain}>") })
}

fn is_error_code(field: &Field) -> bool {
    field.kind == "int16" && snake_case(&field.name).ends_with("error_code")
}

/// The field's default as an expression, unless it is the default of its Rust type.
fn default(field: &Field) -> Result<Option<String>, String> {
    let text = field.default_text();
    let nullable = !field.nullable_versions.is_empty();
    let value = match (field.kind.as_str(), text.as_str()) {
        ("records", "") | (_, "null") => return Ok(None),
        (_, "") if !nullable => return Ok(None),
        (_, "") if field.is_array() => "Vec::new()".to_owned(),
        ("string", "") => "Str::default()".to_owned(),
        (_, "") => "Default::default()".to_owned(),
        ("string", _) => format!("Str::from_static({text:?})"),
        ("bool", "false") | (_, "0") => return Ok(None),
        _ if is_error_code(field) => format!("ErrorCode({text})"),
        ("bool" | "int8" | "int16" | "uint16" | "int32" | "int64", _) => text,
        (kind, _) => return Err(format!("the generator does not support the default {text:?} for the type {kind}")),
    };
    Ok(Some(if nullable { format!("Some({value})") } else { value }))
}

fn api_name(schema: &Schema) -> &str {
    schema.name.trim_end_matches("Request")
}

fn constant(name: &str) -> String {
    snake_case(name).to_uppercase()
}

/// A run of capitals is one word: `KRaftVersion` gives `kraft_version`.
pub fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    let mut after_capital = true;
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && !after_capital {
            snake.push('_');
        }
        after_capital = letter.is_ascii_uppercase();
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(fields: &str) -> Result<String, String> {
        let text = format!(
            r#"// A comment.
            {{ "name": "PingRequest", "type": "request", "apiKey": 0, "validVersions": "1-4",
               "latestVersionUnstable": true, "flexibleVersions": "2+", "fields": [{fields}] }}"#
        );
        message(&Schema::parse(&text).map_err(|error| error.to_string())?)
    }

    #[test]
    fn a_field_becomes_one_line_without_its_prose() {
        let text = render(
            r#"{ "name": "Type", "type": "int8", "versions": "1-2", "default": -1, "about": "Prose." },
               { "name": "Hops", "type": "[]Hop", "versions": "0+", "nullableVersions": "3+", "fields": [
                 { "name": "HopErrorCode", "type": "int16", "taggedVersions": "2+", "tag": 0 }] }"#,
        );
        let expected = "crate::codec::message! {
    request PingRequest [1..=3] flexible [2..] key PING response PingResponse;

    PingRequest {
        r#type: i8 [1..=2] = -1;
        hops: Option<Vec<Hop>> [0..] null [3..] = Some(Vec::new());
    }

    Hop {
        hop_error_code: ErrorCode [2..] tag 0;
    }
}
";
        assert_eq!(text, Ok(format!("{BANNER}{expected}")));
    }

    #[test]
    fn tagged_fields_are_put_in_the_order_of_their_tags() {
        let text = render(
            r#"{ "name": "A", "type": "int8", "taggedVersions": "2+", "tag": 1 },
               { "name": "B", "type": "int8", "versions": "0+" },
               { "name": "C", "type": "int8", "taggedVersions": "2+", "tag": 0 }"#,
        );
        let lines = ["c: i8 [2..] tag 0;", "b: i8 [0..];", "a: i8 [2..] tag 1;"];
        assert!(text.unwrap().contains(&lines.join("\n        ")));
    }

    #[test]
    fn what_the_codec_lacks_is_refused_by_name() {
        for (field, complaint) in [
            (r#""type": "int128", "versions": "0+""#, "PingRequest.A: the codec does not support the type int128"),
            (r#""type": "int8", "versions": "0+", "taggedVersions": "2+", "tag": 0"#, "only some of its versions"),
            (r#""type": "records", "taggedVersions": "2+", "tag": 0"#, "records under a tag"),
            (r#""type": "int8", "versions": "two""#, "\"two\" is not a range of versions"),
        ] {
            let error = render(&format!(r#"{{ "name": "A", {field} }}"#)).unwrap_err();
            assert!(error.contains(complaint), "{error}");
        }
    }
}
