//! The resources that the table's requests are about.

use bobbin_client::Connection;
use bobbin_cluster::{CLUSTER_NAME, ResourceType};
use bobbin_protocol::messages::{DescribeClusterRequest, FindCoordinatorRequest};
use bobbin_protocol::{ErrorCode, Request, Str};
use bobbin_tests::records::{batch_of, produce_request};
use bobbin_tests::{TestTopic, unique_name, wait_for};

use super::row::Stage;
use super::{groups, topics, transactions};

#[derive(Clone)]
pub struct Scene {
    /// It has one partition, with a record.
    pub topic: TestTopic,
    /// It has no members, and an offset in the topic.
    pub group: Str,
    /// It is open, and has the topic's partition.
    pub transaction: Str,
    pub producer_id: i64,
    pub broker_id: i32,
}

impl Scene {
    pub fn new(admin: &mut Connection) -> Scene {
        let mut scene = Scene {
            topic: TestTopic { name: unique_name("topic"), id: Default::default() },
            group: unique_name("group"),
            transaction: unique_name("transaction"),
            producer_id: -1,
            broker_id: admin.call(&DescribeClusterRequest::default(), 0).unwrap().brokers[0].broker_id,
        };
        scene.topic.id =
            succeed(admin, &topics::create(&scene, false), 7, |it| it.topics[0].error_code).topics[0].topic_id;
        let record = produce_request(&scene.topic, 0, batch_of(&["secret"]));
        succeed(admin, &record, 12, |it| it.responses[0].partition_responses[0].error_code);
        for key_type in [0, 1] {
            succeed(admin, &FindCoordinatorRequest { key: "any".into(), key_type, ..Default::default() }, 3, |it| {
                it.error_code
            });
        }
        succeed(admin, &groups::commit(&scene), 8, |it| it.topics[0].partitions[0].error_code);
        scene.producer_id = succeed(admin, &transactions::init(&scene), 4, |it| it.error_code).producer_id;
        succeed(admin, &transactions::add_partition(&scene), 3, |it| {
            it.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
        });
        scene
    }

    pub fn staged(&self, stage: Stage, admin: &mut Connection) -> Scene {
        match stage {
            Stage::Shared => self.clone(),
            Stage::Own => Scene::new(admin),
            Stage::NewTopic => Scene { topic: TestTopic { name: unique_name("topic"), ..self.topic }, ..self.clone() },
            Stage::NewGroup => Scene { group: unique_name("group"), ..self.clone() },
            Stage::LiveGroup => {
                let scene = self.staged(Stage::NewGroup, admin);
                succeed(admin, &groups::join_consumer(&scene), 1, |it| it.error_code);
                scene
            }
        }
    }

    pub fn name_of(&self, kind: ResourceType) -> Str {
        match kind {
            ResourceType::Topic => self.topic.name.clone(),
            ResourceType::Group => self.group.clone(),
            ResourceType::TransactionalId => self.transaction.clone(),
            _ => CLUSTER_NAME.into(),
        }
    }
}

fn succeed<R: Request>(
    admin: &mut Connection,
    request: &R,
    version: i16,
    code: fn(&R::Response) -> ErrorCode,
) -> R::Response {
    wait_for(&format!("{} to succeed", R::KEY), || {
        Some(admin.call(request, version).unwrap()).filter(|response| !code(response).is_error())
    })
}
