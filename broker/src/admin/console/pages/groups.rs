//! The list of groups, and one group's members and lag.

use bobbin_client::groups::{self as client_groups, Group, Member, Position};
use bobbin_cluster::{OFFSETS_TOPIC, Operation, ResourceType};
use bobbin_protocol::ApiKey;
use maud::{Markup, html};

use super::records::records_href;
use super::{Filter, gaps, topic_link};
use crate::admin::console::html::{Listing, Page, Section, Tone, badge, format, href, meter, number, table, tile};
use crate::admin::console::problem::Problem;
use crate::admin::console::visit::{Fields, Visit};

/// Each takes a few requests.
const GROUPS_ON_PAGE: usize = 25;
const POSITIONS_ON_PAGE: usize = 100;
const MAX_MEMBERS_SHOWN: usize = 500;

pub fn groups(visit: &mut Visit, fields: &Fields) -> Result<Page, Problem> {
    let (filter, page) = (Filter::of(fields), fields.number("page")?);
    let mut all = visit.read(client_groups::list)?;
    // Describe on the cluster lists every group, but gives the details of none.
    let may_describe = |visit: &Visit, id: &str| visit.may(Operation::Describe, ResourceType::Group, id);
    let sees_all = visit.sees_cluster();
    all.retain(|group| filter.admits(&group.id) && (sees_all || may_describe(visit, &group.id)));
    let listing = Listing::new(all, page, GROUPS_ON_PAGE);
    let (mut rows, mut problem) = (Vec::new(), None);
    for listed in &listing.shown {
        let described = may_describe(visit, &listed.id).then(|| describe(visit, &listed.id));
        let group = described.and_then(|group| group.map_err(|why| problem = problem.take().or(Some(why))).ok());
        rows.push(group_row(&listed.id, &listed.state, group.as_ref()));
    }
    let body = html! {
        (filter.heading("Groups", listing.total, "groups"))
        (gaps(problem.as_ref()))
        (table(&["Group", "State", "#Members", "#Partitions", "#Lag"], rows, "No groups to show."))
        (listing.pager("groups", &[("filter", filter.0)]))
    };
    Ok(Page::new(Section::Groups, "Groups", body))
}

/// Less all that it has of topics that the visitor may not describe.
fn describe(visit: &mut Visit, id: &str) -> Result<Group, Problem> {
    let mut group = visit.read(|cluster| client_groups::describe(cluster, id))?;
    group.positions.retain(|position| visit.sees_topic(&position.partition.topic));
    for member in &mut group.members {
        member.partitions.retain(|partition| visit.sees_topic(&partition.topic));
    }
    Ok(group)
}

fn group_row(id: &str, state: &str, group: Option<&Group>) -> Markup {
    html! {
        td.name { a href=(href("group", &[("name", id)])) { (format::name(id)) } }
        td { (state_badge(state)) }
        (number(group.map(|group| group.members.len())))
        (number(group.map(|group| group.positions.len())))
        td.number { (group.map_or("–".to_owned(), lag)) }
    }
}

/// A partition whose leader does not answer may hide any amount.
fn lag(group: &Group) -> String {
    let is_partial = group.positions.iter().any(|position| position.committed.is_some() && position.end.is_none());
    format!("{}{}", if is_partial { "at least " } else { "" }, format::count(group.lag()))
}

fn state_badge(state: &str) -> Markup {
    let tone = match state {
        "Stable" => Tone::Good,
        "Empty" | "Dead" => Tone::Plain,
        _ => Tone::Warn,
    };
    badge(tone, state)
}

pub fn group(visit: &mut Visit, fields: &Fields) -> Result<Page, Problem> {
    let (id, page) = (fields.name("name")?, fields.number("page")?);
    visit.require(Operation::Describe, ResourceType::Group, id, ApiKey::DESCRIBE_GROUPS)?;
    // Asking for the first group's coordinator would create this topic.
    if visit.image.topic(OFFSETS_TOPIC).is_none() {
        return Err(Problem::NotFound(format!("There is no group {id}.")));
    }
    let group = describe(visit, id)?;
    let (title, listing) = (format::name(id), Listing::new(&group.positions, page, POSITIONS_ON_PAGE));
    let most_lag = group.positions.iter().filter_map(Position::lag).max().unwrap_or(0);
    let positions = listing.shown.iter().map(|position| position_row(visit, &group, position, most_lag));
    let members = group.members.iter().take(MAX_MEMBERS_SHOWN).map(member_row);
    let body = html! {
        h1 { (title) }
        dl.tiles {
            (tile("State", state_badge(&group.state)))
            (tile("Members", format::count(group.members.len())))
            (tile("Lag", lag(&group)))
        }
        (table(&["Topic", "#Partition", "#Committed", "#End", "#Lag", "", "Client"], positions, "No offsets to show."))
        (listing.pager("group", &[("name", id)]))
        h2 { "Members" @if group.members.len() > MAX_MEMBERS_SHOWN { ", the first " (MAX_MEMBERS_SHOWN) } }
        (table(&["Member", "Client", "Host", "#Partitions"], members, "This group has no members."))
    };
    Ok(Page::new(Section::Groups, &title, body))
}

fn position_row(visit: &Visit, group: &Group, position: &Position, most_lag: i64) -> Markup {
    let (topic, index) = (&position.partition.topic, position.partition.index);
    let member = position.member.and_then(|member| group.members.get(member));
    let next_to_read = position.committed.filter(|_| visit.may(Operation::Read, ResourceType::Topic, topic));
    html! {
        td.name { (topic_link(&format::name(topic))) }
        (number(Some(index)))
        @if let Some(offset) = next_to_read {
            td.number { a href=(records_href(topic, index, Some(offset))) { (format::count(offset.0)) } }
        } @else { (number(position.committed.map(|offset| offset.0))) }
        (number(position.end.map(|offset| offset.0)))
        (number(position.lag()))
        td.tight { (meter(position.lag().unwrap_or(0).max(0) as f64 / most_lag.max(1) as f64)) }
        td.name { (member.map_or("–".to_owned(), |member| format::name(&member.client_id))) }
    }
}

fn member_row(member: &Member) -> Markup {
    html! {
        td.name { code { (format::name(&member.id)) } }
        td.name { (format::name(&member.client_id)) }
        td { (format::name(&member.host)) }
        (number(Some(member.partitions.len())))
    }
}
