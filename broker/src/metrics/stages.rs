//! Splits a request's time into stages, which add up to the whole.

use std::ops::{Index, IndexMut};
use std::time::Duration;

use bobbin_protocol::ApiKey;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Its bytes have arrived, and its handler has yet to start.
    Queue,
    /// All of the handler's time that no other stage takes.
    Work,
    Disk,
    Replication,
    /// What the client has asked for: records to come, or its group to form.
    Wait,
    /// From the answer until the kernel has its last byte.
    Send,
}

impl Stage {
    pub(super) const COUNT: usize = Stage::Send as usize + 1;

    /// The stages that a request can spend time in before it has its answer.
    pub(super) fn before_answer(api: ApiKey) -> &'static [Stage] {
        use Stage::*;
        match api {
            ApiKey::PRODUCE => &[Queue, Work, Disk, Replication],
            ApiKey::FETCH => &[Queue, Work, Disk, Wait],
            ApiKey::JOIN_GROUP | ApiKey::SYNC_GROUP => &[Queue, Wait],
            _ => &[Queue, Work],
        }
    }

    pub(super) fn name(self) -> &'static str {
        ["queue", "work", "disk", "replication", "wait", "send"][self as usize]
    }
}

/// What a handler knows of its own time. It tells its connection just before it ends.
#[derive(Clone, Copy, Debug, Default)]
pub enum Waits {
    #[default]
    None,
    Produce {
        handed_on_at: Duration,
        /// When the leader's disk had the last batch, if the request then waited for followers.
        written_at: Option<Duration>,
    },
    Fetch {
        disk: Duration,
        parked: Duration,
    },
}

/// One request's time in each stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    pub api: ApiKey,
    stages: [Duration; Stage::COUNT],
}

impl Timing {
    /// Each stage is cut to the time that is left for it, since reads on several shards overlap.
    #[inline]
    pub fn new(api: ApiKey, queued: Duration, started_at: Duration, answered_at: Duration, waits: Waits) -> Timing {
        let mut timing = Timing { api, stages: Default::default() };
        let mut left = answered_at.saturating_sub(started_at);
        let mut take = |wanted: Duration| {
            let taken = wanted.min(left);
            left -= taken;
            taken
        };
        match waits {
            Waits::Produce { handed_on_at, written_at } => {
                timing[Stage::Work] = take(handed_on_at.saturating_sub(started_at));
                timing[Stage::Disk] = take(written_at.unwrap_or(answered_at).saturating_sub(handed_on_at));
                timing[Stage::Replication] = left;
            }
            Waits::Fetch { disk, parked } => {
                (timing[Stage::Disk], timing[Stage::Wait]) = (take(disk), take(parked));
                timing[Stage::Work] = left;
            }
            Waits::None if Stage::before_answer(api).contains(&Stage::Work) => timing[Stage::Work] = left,
            Waits::None => timing[Stage::Wait] = left,
        }
        timing[Stage::Queue] = queued;
        timing
    }

    pub(super) fn total(&self) -> Duration {
        self.stages.iter().sum()
    }
}

impl Index<Stage> for Timing {
    type Output = Duration;

    fn index(&self, stage: Stage) -> &Duration {
        &self.stages[stage as usize]
    }
}

impl IndexMut<Stage> for Timing {
    fn index_mut(&mut self, stage: Stage) -> &mut Duration {
        &mut self.stages[stage as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stages_add_up_to_the_whole_whatever_the_handler_says() {
        let ms = Duration::from_millis;
        let produce =
            |written_ms: Option<u64>| Waits::Produce { handed_on_at: ms(102), written_at: written_ms.map(ms) };
        for (api, waits, expected_ms) in [
            (ApiKey::PRODUCE, produce(None), [1, 2, 8, 0, 0, 0]),
            (ApiKey::PRODUCE, produce(Some(105)), [1, 2, 3, 5, 0, 0]),
            // A repeated batch was written before its request came.
            (ApiKey::PRODUCE, produce(Some(40)), [1, 2, 0, 8, 0, 0]),
            (ApiKey::FETCH, Waits::Fetch { disk: ms(3), parked: ms(6) }, [1, 1, 3, 0, 6, 0]),
            (ApiKey::FETCH, Waits::Fetch { disk: ms(30), parked: ms(6) }, [1, 0, 10, 0, 0, 0]),
            (ApiKey::JOIN_GROUP, Waits::None, [1, 0, 0, 0, 10, 0]),
            (ApiKey::METADATA, Waits::None, [1, 10, 0, 0, 0, 0]),
        ] {
            let timing = Timing::new(api, ms(1), ms(100), ms(110), waits);
            assert_eq!(timing.stages, expected_ms.map(ms), "{api} with {waits:?}");
            assert_eq!(Stage::before_answer(api).iter().map(|stage| timing[*stage]).sum::<Duration>(), ms(11));
        }
    }
}
