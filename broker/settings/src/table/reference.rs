//! Writes the tables as Markdown, for `docs/settings.md`.

use std::collections::BTreeMap;

use super::def::{Def, Lack, NEVER, Reach, Rule, Status};
use super::{BROKER, GROUP, TOPIC};
use crate::dynamic::can_change;

/// The part of the reference page that lists every setting.
pub fn reference_tables() -> String {
    let in_effect = || BROKER.rows.iter().filter(|def| def.status == Status::InEffect);
    let refused = by_lack(|status| if let Status::Refused(lack) = status { Some(lack) } else { None });
    let idle = by_lack(|status| if let Status::NoEffect(lack) = status { Some(lack) } else { None });
    [
        ("Bobbin's own settings", table(in_effect().filter(|def| def.is_own))),
        ("Kafka's broker settings in effect", table(in_effect().filter(|def| !def.is_own))),
        ("Topic settings", table(TOPIC.rows.iter())),
        ("Group settings", table(GROUP.rows.iter())),
        ("Broker settings refused unless at their default", refused),
        ("Broker settings without effect", idle),
    ]
    .map(|(title, body)| format!("## {title}\n\n{body}"))
    .join("\n")
}

fn table<'a>(rows: impl Iterator<Item = &'a Def>) -> String {
    let rows: String = rows.map(row).collect();
    format!("| key | type | default | meaning |\n|---|---|---|---|\n{rows}")
}

fn row(def: &Def) -> String {
    let default = match (def.inherits, def.default) {
        (Some(inherited), _) => format!("the broker's `{inherited}`"),
        (None, Some(NEVER)) => "no limit".to_owned(),
        (None, Some("") | None) => "none".to_owned(),
        (None, Some(default)) => format!("`{default}`"),
    };
    let caveat = match def.status {
        Status::InEffect if can_change(def) => " **Dynamic.**".to_owned(),
        Status::InEffect => String::new(),
        Status::NoEffect(lack) => format!(" **No effect:** {}.", lack.reason()),
        Status::Refused(lack) => format!(" **Refused:** {}.", lack.reason()),
    };
    let reach = match def.reach {
        Reach::Node => "",
        Reach::Listener => " **Per listener.**",
        Reach::Mechanism => " **Per mechanism.**",
    };
    let kind = format!("{:?}", def.kind).to_lowercase();
    let help = def.help.replace("__", "\\_\\_");
    format!("| `{}` | {kind}{} | {default} | {help}{caveat}{reach} |\n", def.name, range(def.rule))
}

fn range(rule: Rule) -> String {
    match rule {
        Rule::Between(least, i64::MAX) => format!(", from {least}"),
        Rule::Between(least, most) => format!(", {least} to {most}"),
        Rule::Fraction(most) => format!(", 0 to {most}"),
        Rule::Positive => ", above 0".to_owned(),
        Rule::OneOf(choices) | Rule::AnyCaseOf(choices) => format!(": {}", choices.join(", ")),
        Rule::GzipLevel => ", 1 to 9, or -1".to_owned(),
        Rule::Any | Rule::Replicas | Rule::Cpus | Rule::Address | Rule::ClusterId => String::new(),
        Rule::BuiltIn(_) | Rule::Principals | Rule::HostCounts => String::new(),
    }
}

fn by_lack(lack_of: impl Fn(Status) -> Option<Lack>) -> String {
    let mut names = BTreeMap::<Lack, Vec<String>>::new();
    for def in &BROKER.rows {
        if let Some(lack) = lack_of(def.status) {
            names.entry(lack).or_default().push(format!("`{}`", def.name));
        }
    }
    let rows: String =
        names.iter().map(|(lack, names)| format!("| {} | {} |\n", lack.reason(), names.join(", "))).collect();
    format!("| why | keys |\n|---|---|\n{rows}")
}
