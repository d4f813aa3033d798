//! ElectLeaders, versions 0 to 2: preferred and unclean elections (KIP-460).

use bobbin_cluster::{ByTopic, Command, Election, Operation, Outcomes, Refusal, Reply};
use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use bobbin_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse};

use crate::api::Call;
use crate::api::controller::{ask, verdict};

const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;

pub(super) async fn handle(call: Call, request: ElectLeadersRequest) -> ElectLeadersResponse {
    let (error_code, outcomes) = match elect(&call, &request).await {
        Ok(outcomes) => (ErrorCode::NONE, outcomes),
        // Version 0 has no code for the request as a whole.
        Err(refusal) => {
            let refuse = |indexes: Vec<i32>| indexes.into_iter().map(|index| (index, Err(refusal.clone()))).collect();
            let named = named(&request).into_iter().flatten();
            (refusal.code, named.map(|(topic, indexes)| (topic, refuse(indexes))).collect())
        }
    };
    let result = |(partition_id, outcome)| {
        let (error_code, error_message) = verdict(outcome);
        PartitionResult { partition_id, error_code, error_message }
    };
    let topics = outcomes.into_iter().map(|(topic, outcomes)| ReplicaElectionResult {
        topic,
        partition_result: outcomes.into_iter().map(result).collect(),
    });
    ElectLeadersResponse { error_code, replica_election_results: topics.collect(), ..Default::default() }
}

async fn elect(call: &Call, request: &ElectLeadersRequest) -> Result<Outcomes, Refusal> {
    call.require_on_cluster(Operation::Alter)?;
    let election = match request.election_type {
        PREFERRED => Election::Preferred,
        UNCLEAN => Election::Unclean,
        other => return Err(Refusal::new(ErrorCode::INVALID_REQUEST, format!("Unknown election type {other}"))),
    };
    let command = Command::ElectLeaders { election, partitions: named(request) };
    ask(call, command, request.timeout_ms, |reply| match reply {
        Reply::ElectLeaders(outcomes) => Some(outcomes),
        _ => None,
    })
    .await
}

fn named(request: &ElectLeadersRequest) -> Option<ByTopic<i32>> {
    let topics = request.topic_partitions.as_ref()?;
    Some(topics.iter().map(|topic| (topic.topic.clone(), topic.partitions.clone())).collect())
}
