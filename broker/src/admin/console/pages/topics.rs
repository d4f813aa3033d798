//! The list of topics, and one topic's partitions.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use bobbin_client::offsets::{self, At};
use bobbin_client::{TopicPartition, topics as client_topics};
use bobbin_cluster::{Operation, Partition, Replica, ResourceType, Topic};
use bobbin_protocol::{ApiKey, Offset};
use maud::{Markup, html};

use super::condition::Condition;
use super::records::records_href;
use super::{Filter, gaps, topic_link};
use crate::admin::console::html::{Listing, Page, Section, Tone, badge, format, number, table, tile};
use crate::admin::console::problem::Problem;
use crate::admin::console::visit::{Fields, Visit};

const TOPICS_ON_PAGE: usize = 50;
const PARTITIONS_ON_PAGE: usize = 100;

/// What only the brokers that hold a partition know. A page is shown without what they do not tell.
#[derive(Default)]
struct Figures {
    starts: BTreeMap<TopicPartition, Offset>,
    ends: BTreeMap<TopicPartition, Offset>,
    sizes: BTreeMap<TopicPartition, u64>,
    problem: Option<Problem>,
}

impl Figures {
    fn read(visit: &mut Visit, partitions: &[TopicPartition]) -> Figures {
        let mut figures = Figures::default();
        figures.problem = figures.fill(visit, partitions).err();
        figures
    }

    fn fill(&mut self, visit: &mut Visit, partitions: &[TopicPartition]) -> Result<(), Problem> {
        self.starts = visit.read(|cluster| offsets::list(cluster, partitions, At::Start))?;
        self.ends = visit.read(|cluster| offsets::list(cluster, partitions, At::End))?;
        if visit.sees_cluster() {
            self.sizes = visit.read(client_topics::sizes)?;
        }
        Ok(())
    }

    /// Offsets and bytes in all of `partitions`, where each one's are known.
    fn cells(&self, partitions: &[TopicPartition]) -> Markup {
        let offsets = |partition| Some(i128::from(*self.ends.get(partition)? - *self.starts.get(partition)?));
        let size: Option<f64> = partitions.iter().map(|it| self.sizes.get(it).map(|size| *size as f64)).sum();
        html! {
            (number(partitions.iter().map(offsets).sum::<Option<i128>>()))
            td.number { (size.map_or("–".to_owned(), format::bytes)) }
        }
    }
}

/// Those in trouble come first, and the broker's own last.
pub fn topics(visit: &mut Visit, fields: &Fields) -> Result<Page, Problem> {
    let (filter, image) = (Filter::of(fields), visit.image.clone());
    let seen = image.topics().filter(|topic| filter.admits(&topic.name) && visit.sees_topic(&topic.name));
    let mut all: Vec<_> = seen.map(|topic| (topic, Condition::of_topic(&image, topic))).collect();
    all.sort_by_key(|(topic, condition)| (Reverse(*condition), topic.is_internal()));
    let listing = Listing::new(all, fields.number("page")?, TOPICS_ON_PAGE);
    let partitions: Vec<_> = listing.shown.iter().flat_map(|(topic, _)| partition_names(topic)).collect();
    let figures = Figures::read(visit, &partitions);
    let rows = listing.shown.iter().map(|(topic, condition)| topic_row(topic, *condition, &figures));
    let body = html! {
        (filter.heading("Topics", listing.total, "topics"))
        (gaps(figures.problem.as_ref()))
        (table(&["Topic", "State", "#Partitions", "#Replicas", "#Offsets", "#Size"], rows, "No topics to show."))
        (listing.pager("topics", &[("filter", filter.0)]))
    };
    Ok(Page::new(Section::Topics, "Topics", body))
}

fn partition_names(topic: &Topic) -> Vec<TopicPartition> {
    (0..).zip(&topic.partitions).map(|(index, _)| TopicPartition::new(&topic.name, index)).collect()
}

fn replication_factor(topic: &Topic) -> usize {
    topic.partitions.first().map_or(0, Partition::replication_factor)
}

fn topic_row(topic: &Arc<Topic>, condition: Condition, figures: &Figures) -> Markup {
    html! {
        td.name { (topic_link(&topic.name)) @if topic.is_internal() { " " (badge(Tone::Plain, "Internal")) } }
        td { (condition.badge()) }
        (number(Some(topic.partitions.len())))
        (number(Some(replication_factor(topic))))
        (figures.cells(&partition_names(topic)))
    }
}

pub fn topic(visit: &mut Visit, fields: &Fields) -> Result<Page, Problem> {
    let topic = visit.topic(fields.name("name")?, Operation::Describe, ApiKey::METADATA)?;
    let mut all: Vec<_> = partition_names(&topic).into_iter().zip(&topic.partitions).collect();
    all.sort_by_cached_key(|(_, partition)| Reverse(Condition::of(&visit.image, &topic, partition)));
    let listing = Listing::new(all, fields.number("page")?, PARTITIONS_ON_PAGE);
    let figures = Figures::read(visit, &listing.shown.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>());
    let may = |operation| visit.may(operation, ResourceType::Topic, &topic.name);
    let rows = listing.shown.iter().map(|(name, partition)| partition_row(visit, &topic, name, partition, &figures));
    let replicas = if visit.sees_cluster() { "Replicas (node / shard)" } else { "Replicas" };
    let headings = ["Partition", "State", "Leader", replicas, "#Start", "#End", "#Offsets", "#Size"];
    let body = html! {
        .bar {
            h1 { (&*topic.name) }
            @if may(Operation::Read) { a.button.primary href=(records_href(&topic.name, 0, None)) { "Browse records" } }
        }
        (gaps(figures.problem.as_ref()))
        dl.tiles {
            (tile("State", Condition::of_topic(&visit.image, &topic).badge()))
            (tile("Partitions", format::count(topic.partitions.len())))
            (tile("Replicas", replication_factor(&topic)))
        }
        (table(&headings, rows, ""))
        (listing.pager("topic", &[("name", &topic.name)]))
        @if may(Operation::DescribeConfigs) { h2 { "Settings" } (settings(&topic)) }
    };
    Ok(Page::new(Section::Topics, &topic.name, body))
}

fn partition_row(
    visit: &Visit,
    topic: &Topic,
    name: &TopicPartition,
    partition: &Partition,
    figures: &Figures,
) -> Markup {
    let (may_read, shows_shards) = (visit.may(Operation::Read, ResourceType::Topic, &topic.name), visit.sees_cluster());
    html! {
        td {
            @if may_read { a href=(records_href(&topic.name, name.index, None)) { (name.index) } }
            @else { (name.index) }
        }
        td { (Condition::of(&visit.image, topic, partition).badge()) }
        td { (partition.leader.map_or("–".to_owned(), |node| node.to_string())) }
        td { @for replica in &partition.replicas { (replica_tag(partition, replica, shows_shards)) " " } }
        (number(figures.starts.get(name).map(|offset| offset.0)))
        (number(figures.ends.get(name).map(|offset| offset.0)))
        (figures.cells(std::slice::from_ref(name)))
    }
}

fn replica_tag(partition: &Partition, replica: &Replica, shows_shard: bool) -> Markup {
    let (tone, note) = match replica.node {
        _ if replica.has_failed => (Tone::Bad, " failed"),
        node if partition.adding.contains(&node) => (Tone::Plain, " joining"),
        node if !partition.in_sync.contains(&node) => (Tone::Warn, " out of sync"),
        node if partition.removing.contains(&node) => (Tone::Plain, " leaving"),
        _ => (Tone::Plain, ""),
    };
    html! {
        span class={ "replica " @if !note.is_empty() { (tone.class()) } } {
            (replica.node) @if shows_shard { span.faint { "/" (replica.shard) } } (note)
        }
    }
}

fn settings(topic: &Topic) -> Markup {
    let rows = topic
        .configs
        .iter()
        .map(|(name, value)| html! { td { code { (name) } } td { code { (format::name(value)) } } });
    table(&["Setting", "Value"], rows, "This topic has the broker's defaults.")
}
