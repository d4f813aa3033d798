#![allow(unused_variables, clippy::unused_async)]
use crate::env::Env;
use crate::*;
use bobbin_protocol::{LeaderEpoch, Offset, PartitionId};
use bytes::Bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub base_offset: Offset,
    pub end_offset: Offset,
    pub max_timestamp: i64,
    pub repeat: bool,
}
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadRequest {
    pub from: Offset,
    pub below: Offset,
    pub max_bytes: usize,
    pub at_least_one: bool,
}
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedOffset {
    pub offset: Offset,
    pub timestamp: i64,
    pub epoch: LeaderEpoch,
}
pub async fn recover(env: &Env, config: &StoreConfig) -> Result<(), StoreError> {
    todo!()
}
#[derive(Clone)]
pub struct Store(std::marker::PhantomData<Env>);
impl Store {
    pub async fn open(env: Env, config: StoreConfig) -> Result<Store, StoreError> {
        todo!()
    }
    pub async fn open_log(&self, spec: LogSpec) -> Result<Log, LogError> {
        todo!()
    }
    pub async fn remove_strays(&self, keep: impl Fn(PartitionId) -> bool) {
        todo!()
    }
    pub async fn progress(&self, moved: &mut Vec<PartitionId>) {
        moved.reserve(0);
        todo!()
    }
    pub fn has_room(&self) -> bool {
        todo!()
    }
    pub async fn room(&self) {
        todo!()
    }
    pub async fn close(&self) {
        todo!()
    }
    pub fn stats(&self) -> StoreStats {
        todo!()
    }
}
#[derive(Clone)]
pub struct Log(std::marker::PhantomData<Env>);
impl Log {
    pub fn id(&self) -> PartitionId {
        todo!()
    }
    pub fn set_config(&self, config: LogConfig) {
        todo!()
    }
    pub fn append(&self, batch: &[u8], epoch: LeaderEpoch) -> Result<Appended, LogError> {
        todo!()
    }
    pub fn start_offset(&self) -> Offset {
        todo!()
    }
    pub fn end_offset(&self) -> Offset {
        todo!()
    }
    pub fn durable_offset(&self) -> Offset {
        todo!()
    }
    pub fn size_bytes(&self) -> u64 {
        todo!()
    }
    pub fn failure(&self) -> Option<LogError> {
        todo!()
    }
    pub fn read_cached(&self, request: &ReadRequest) -> Option<Vec<Bytes>> {
        todo!()
    }
    pub async fn read(&self, request: &ReadRequest) -> Result<Vec<Bytes>, LogError> {
        todo!()
    }
    pub async fn offset_for_time(&self, timestamp: i64, below: Offset) -> Result<Option<TimedOffset>, LogError> {
        todo!()
    }
    pub async fn max_timestamp(&self, below: Offset) -> Result<Option<TimedOffset>, LogError> {
        todo!()
    }
    pub fn begin_epoch(&self, epoch: LeaderEpoch) {
        todo!()
    }
    pub fn epoch_end(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        todo!()
    }
    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        todo!()
    }
    pub async fn truncate(&self, to: Offset) -> Result<(), LogError> {
        todo!()
    }
    pub async fn advance_start(&self, to: Offset) -> Result<(), LogError> {
        todo!()
    }
    pub async fn delete(&self) -> Result<(), LogError> {
        todo!()
    }
}
